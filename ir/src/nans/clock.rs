//! Numbers the moments of a run, through its loops and branches.

use super::TAKEN;
use crate::{Control, Graph, Node, Op, Origin};

#[derive(Clone, Copy)]
pub(super) struct Clock {
    /// The most steps of one loop that get ticks of their own. Later ones share those of the last.
    limit: i64,
}

/// What runs at a tick.
pub(super) struct Place {
    pub op: &'static str,
    pub origin: Option<Origin>,
    /// The step of each loop around it, from the outermost, in words.
    pub steps: Vec<String>,
}

impl Clock {
    /// The finest clock whose ticks for this graph fit in a shadow.
    pub fn fitting(graph: &Graph) -> Self {
        let mut clocks = (1..=32).rev().map(|bits| Self { limit: 1 << bits });
        clocks.find(|clock| clock.span(graph) < TAKEN / 2).unwrap_or(Self { limit: 1 })
    }

    /// The ticks of one run of a region.
    pub fn span(self, graph: &Graph) -> i64 {
        graph.live_nodes().iter().fold(0, |sum, node| self.ticks(node).saturating_add(sum))
    }

    pub fn ticks(self, node: &Node) -> i64 {
        let once = regions(&node.op).iter().fold(0, |sum, run| self.span(run).saturating_add(sum));
        once.saturating_mul(self.steps(&node.op)).max(1)
    }

    /// How many runs of its regions an op has ticks for.
    pub fn steps(self, op: &Op) -> i64 {
        match control(op) {
            Some(Control::Scan { len, .. }) => {
                len.as_int().unwrap_or(i64::MAX).clamp(1, self.limit)
            }
            Some(Control::While { .. }) => self.limit,
            _ => 1,
        }
    }

    pub fn place(self, mut graph: &Graph, mut tick: i64) -> Place {
        let (mut origin, mut steps) = (None, Vec::new());
        loop {
            let node = within(graph.live_nodes(), &mut tick, |node| self.ticks(node));
            origin = node.origin.or(origin);
            let regions = regions(&node.op);
            if regions.is_empty() {
                return Place { op: node.op.name(), origin, steps };
            }
            let once = self.ticks(node) / self.steps(&node.op);
            steps.extend(self.describe_step(&node.op, origin, tick / once));
            tick %= once;
            graph = within(regions, &mut tick, |region| self.span(region));
        }
    }

    /// A scan's step is named by its slice, so that a backward pass agrees with its forward one.
    fn describe_step(self, op: &Op, origin: Option<Origin>, count: i64) -> Option<String> {
        let step = match control(op)? {
            Control::Scan { len, reverse: true, .. } => len.as_int()? - 1 - count,
            Control::Scan { .. } | Control::While { .. } => count,
            _ => return None,
        };
        let more = if count == self.limit - 1 { " or one that runs later" } else { "" };
        Some(match origin {
            Some(Origin { op, at, .. }) => format!("step {step}{more} of the {op} at {at}"),
            None => format!("step {step}{more} of a {}", op.name()),
        })
    }
}

pub(super) fn control(op: &Op) -> Option<&Control> {
    if let Op::Control(control) = op { Some(control) } else { None }
}

/// The regions that can hand a float to the op's results.
pub(super) fn regions(op: &Op) -> Vec<&Graph> {
    match control(op) {
        Some(Control::While { body, .. } | Control::Custom { body, .. }) => vec![body],
        _ => op.regions().map(|region| &**region).collect(),
    }
}

/// Of some things that run in turn, the one that has a tick. The tick then counts from its start.
fn within<T: Copy>(items: Vec<T>, tick: &mut i64, ticks: impl Fn(T) -> i64) -> T {
    let has_tick = |&item: &T| {
        let own = ticks(item);
        let is_inside = *tick < own;
        *tick -= if is_inside { 0 } else { own };
        is_inside
    };
    items.into_iter().find(has_tick).expect("a shadow holds a tick of its graph")
}
