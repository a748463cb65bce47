//! How compile time grows with a graph, how throughput grows with callers, and what idling costs.
//!
//! `cargo bench --bench scaling -- [CASE...]`

use std::hint::black_box;
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use jounce::prelude::*;

/// A function of one matrix that records about so many nodes, those of derivatives included.
type Shape = fn(&Array, usize) -> Vec<Array>;

const SHAPES: &[(&str, Shape)] = &[
    ("chain", |x, nodes| {
        vec![(0..nodes / 5).fold(x.clone(), |h, i| (h * distinct(i) + x * 0.5).abs())]
    }),
    ("wide_sum", |x, nodes| {
        vec![sum_in_pairs((0..nodes / 4).map(|i| (x * distinct(i)).abs()).collect())]
    }),
    ("deep_gradient", |x, nodes| {
        let layer = |h: Array, w: &Array| h.matmul(w).tanh();
        let weights: Vec<_> = (0..nodes / 10).map(|i| x * distinct(i)).collect();
        grad(|weights: &Vec<Array>| weights.iter().fold(x.clone(), layer).sum(..))(&weights)
    }),
    ("many_leaves", |x, nodes| {
        let loss = |leaves: &Vec<Array>| sum_in_pairs(leaves.map(Array::square)).sum(..);
        grad(loss)(&(0..nodes / 6).map(|i| x * distinct(i)).collect())
    }),
    ("slices_gradient", |x, nodes| {
        let loss = |x: &Array| {
            let long = x.reshape(-1).tile([nodes / 256 + 1]);
            sum_in_pairs(
                (0..nodes / 8).map(|i| long.slice(s![4 * i..4 * i + 4]).square()).collect(),
            )
            .sum(..)
        };
        vec![grad(loss)(x)]
    }),
    ("slices", |x, nodes| {
        let turn = |h: Array, i: usize| {
            let cut = 1 + i % 15;
            concatenate([&h.slice(s![cut..]), &(h.slice(s![..cut]) * distinct(i))], 0)
        };
        vec![(0..nodes / 5).fold(x.clone(), turn)]
    }),
    ("concatenation", |x, nodes| {
        let rows: Vec<_> = (0..nodes / 3).map(|i| x.slice(s![i % 16..]) * distinct(i)).collect();
        vec![concatenate(&rows, 0)]
    }),
    ("unstacking", |x, nodes| {
        let stacked = stack((0..nodes / 8).map(|i| x * distinct(i)), 0);
        vec![sum_in_pairs((0..nodes / 8).map(|i| stacked.slice(s![i]).abs()).collect())]
    }),
    ("outputs", |x, nodes| (0..nodes / 3).map(|i| (x * distinct(i)).sum(-1)).collect()),
];

/// A constant for each step, so that no two steps can be merged or share their code.
fn distinct(step: usize) -> f64 {
    0.5 + 1e-6 * step as f64
}

fn sum_in_pairs(mut terms: Vec<Array>) -> Array {
    while terms.len() > 1 {
        let sum = |pair: &[Array]| pair[1..].iter().fold(pair[0].clone(), |a, b| a + b);
        terms = terms.chunks(2).map(sum).collect();
    }
    terms.remove(0)
}

fn input(shape: &[usize]) -> Array {
    let elements = (0..shape.iter().product()).map(|i: usize| (i % 17) as f32 / 17.0 - 0.5);
    Array::from_vec(elements.collect(), shape)
}

/// The milliseconds from empty caches to the result of `f`.
fn first_ms<Y: Tree>(f: impl FnOnce() -> Y) -> Result<f64> {
    jounce::clear_caches();
    let start = Instant::now();
    eval(&f())?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn growth(name: &str, shape: Shape) -> Result<()> {
    let x = input(&[16, 16]);
    for nodes in [1_000, 10_000, 100_000] {
        let hybridized = first_ms(|| hybridize(|x| shape(x, nodes))(&x))?;
        let eager = first_ms(|| shape(&x, nodes))?;
        println!("{name}, {nodes} nodes: {hybridized:.1} ms hybridized, {eager:.1} ms eager");
    }
    Ok(())
}

fn order16() -> Result<()> {
    let f = |x: &Array| (-x * x / 2.0).exp() * (3.0 * x).sin() / (1.0 + x * x);
    let x = input(&[1 << 16]);
    println!("order16: {:.1} ms", first_ms(|| derivatives(f, &x, &ones_like(&x), 16))?);
    Ok(())
}

type Call<'a> = &'a (dyn Fn(&Array) -> Result<()> + Sync);

/// The calls a second that some threads make in all, each on an input of its own.
fn rate(threads: usize, len: usize, call: Call) -> Result<f64> {
    let (warm, start) = (Barrier::new(threads), OnceLock::new());
    let elapsed = || start.get_or_init(Instant::now).elapsed();
    let caller = || {
        let (x, mut calls) = (input(&[len]), 0u32);
        let burst = || (0..16).try_for_each(|_| call(black_box(&x)));
        let warm_up = burst();
        warm.wait();
        while elapsed() < Duration::from_millis(200) {
            burst()?;
            calls += 16;
        }
        warm_up.map(|()| calls)
    };
    let calls: Result<u32> = thread::scope(|scope| {
        let callers: Vec<_> = (0..threads).map(|_| scope.spawn(caller)).collect();
        callers.into_iter().map(|caller| caller.join().expect("no call panics")).sum()
    });
    Ok(f64::from(calls?) / elapsed().as_secs_f64())
}

fn callers() -> Result<()> {
    let f = |x: &Array| (x * x + 1.0).tanh() * 0.5 + (-x).exp();
    let (hybridized, graph) =
        (hybridize(f), Graph::new([("y", f(&var("x", dims!["n"], DType::F32)))])?);
    let modes: [(&str, Call); 3] = [
        ("hybridized", &|x| hybridized(x).check()),
        ("graph", &|x| graph.run([("x", x)]).map(drop)),
        ("eager", &|x| eval(&f(x))),
    ];
    for len in [16, 1 << 13, 1 << 20] {
        for (mode, call) in modes {
            let alone = rate(1, len, call)?;
            print!("callers, {len} elements, {mode}: {alone:.0} calls a second on 1 thread");
            for threads in [2, 4, 8] {
                print!(", {:.2}x on {threads}", rate(threads, len, call)? / alone);
            }
            println!();
        }
    }
    Ok(())
}

/// The nanoseconds for which the other threads of this process have run, where Linux tells.
fn cpu_ns() -> Option<u64> {
    let of_thread = |entry: std::fs::DirEntry| {
        let text = std::fs::read_to_string(entry.path().join("schedstat")).ok()?;
        text.split(' ').next()?.parse::<u64>().ok()
    };
    let (threads, main) =
        (std::fs::read_dir("/proc/self/task").ok()?, std::process::id().to_string());
    threads.flatten().filter(|entry| entry.file_name() != *main).map(of_thread).sum()
}

fn idle() -> Result<()> {
    eval(&input(&[1 << 20]).exp())?;
    thread::sleep(Duration::from_millis(10));
    let before = cpu_ns();
    thread::sleep(Duration::from_secs(1));
    match before.zip(cpu_ns()) {
        Some((before, after)) => {
            println!("idle: {} µs of CPU in a second", (after - before) / 1000)
        }
        None => println!("idle: this system has no /proc"),
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let others = [("order16", order16 as fn() -> Result<()>), ("callers", callers), ("idle", idle)];
    let all: Vec<_> = SHAPES.iter().map(|case| case.0).chain(others.map(|case| case.0)).collect();
    // Cargo passes `--bench` to every benchmark.
    let asked: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let Some(name) = asked.iter().find(|name| !all.contains(&name.as_str())) {
        return Err(format!("there is no case {name}; choose from {}", all.join(", ")).into());
    }
    let is_asked = |name| asked.is_empty() || asked.iter().any(|asked| asked == name);
    for &(name, shape) in SHAPES.iter().filter(|case| is_asked(case.0)) {
        growth(name, shape)?;
    }
    for (_, measure) in others.into_iter().filter(|case| is_asked(case.0)) {
        measure()?;
    }
    Ok(())
}
