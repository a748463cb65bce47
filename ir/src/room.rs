//! Asking for memory ahead of work that cannot fail gracefully. Parsers and collections abort the
//! process when an allocation fails, so a reader first checks that there is room for all of them.

/// Says so if the system would not grant this many more bytes.
pub fn require_room(bytes: usize) -> Result<(), String> {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes);
    // The optimiser would remove an allocation that nothing looks at.
    std::hint::black_box(&trial);
    granted.map_err(|_| format!("out of memory: reading it takes up to {bytes} more bytes"))
}

/// Says so if there is no room to parse this JSON and to build what it describes.
pub fn require_room_for_json(text: &[u8]) -> Result<(), String> {
    // The most that each sign brings with it, with a margin for lists that double.
    let cost = |byte: &u8| match byte {
        b'{' => 1024,
        b'"' | b'(' => 384,
        b'[' | b'+' | b'-' | b'*' => 160,
        b',' => 96,
        _ => 2,
    };
    require_room(text.iter().map(cost).fold(0, usize::saturating_add))
}
