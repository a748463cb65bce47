//! Writes a shader as a WGSL module.

use jounce_ir::Result;

use super::bindings::{self, GROUPS_WORD, Route, ZERO_WORD, param_word, uniform};
use super::cells::Storage;
use super::legalise::{Dialect, Legaliser, from_bits, join, name};
use super::library::type_name;
use super::{doubles, error};
use crate::gpu::shader::{Block, Cells, Expr, Memory, Shader, Stmt};
use crate::lanes::{Lane, Reg};

/// The module of a shader, whose entry point is `main`. Binding 0 has the uniforms.
pub fn module(shader: &Shader, pattern: &[Route], dialect: Dialect) -> Result<String> {
    let (legaliser, storage) =
        (Legaliser::new(&shader.types, dialect), Storage::new(shader, pattern));
    let mut printer =
        Printer { shader, dialect, legaliser, storage, text: String::new(), depth: 1 };
    printer.body(&shader.body)?;
    let library = &printer.legaliser.library;

    let mut text = String::new();
    if shader.types.contains(&Lane::F64) || library.uses_f64() {
        text += if dialect.double.is_some() { "enable wgpu_f64;\n" } else { doubles::TEXT };
    }
    let offsets = pattern.iter().filter(|route| route.offset.is_some()).count();
    let vectors = (param_word(shader.params.len()) + offsets).div_ceil(4);
    text += &format!("@group(0) @binding(0) var<uniform> uniforms: array<vec4u, {vectors}>;\n");
    text += &printer.storage.declarations();
    if dialect.cuts_loops {
        let binding = bindings::count(pattern) + 1;
        text += &format!("@group(0) @binding({binding}) var<storage, read_write> cut: u32;\n");
    }
    for (array, &(lane, len)) in shader.shared.iter().enumerate() {
        text += &format!("var<workgroup> s{array}: array<{}, {}>;\n", type_name(lane), len.max(1));
    }
    text += "var<private> zero: u32;\n";
    text += &library.text();
    // The grid has a second axis because each is short, so it may have groups to spare.
    text += &format!(
        "@compute @workgroup_size({})
fn main(
  @builtin(local_invocation_index) thread: u32,
  @builtin(workgroup_id) id: vec3u,
  @builtin(num_workgroups) grid: vec3u,
) {{
  let group = id.y * grid.x + id.x;
  if group >= {} {{ return; }}
  zero = {};
{}}}
",
        shader.threads,
        uniform(GROUPS_WORD),
        uniform(ZERO_WORD),
        printer.text
    );
    Ok(text)
}

struct Printer<'a> {
    shader: &'a Shader,
    dialect: Dialect,
    legaliser: Legaliser<'a>,
    storage: Storage<'a>,
    text: String,
    depth: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
    }

    fn body(&mut self, body: &[Stmt]) -> Result<()> {
        for stmt in body {
            match stmt {
                Stmt::Let(reg, expr) => {
                    let value = self.expr(*reg, expr);
                    self.line(&format!("let {} = {value};", name(*reg)));
                }
                Stmt::Load(cells) => self.load(cells),
                Stmt::Store(cells) => self.store(cells),
                Stmt::Loop { counter, start, end, step, block } => {
                    let [i, start, end, step] = [*counter, *start, *end, *step].map(name);
                    self.line(&format!("var {i} = {start};"));
                    self.block(&format!("for (; {i} < {end}; {i} += {step})"), block)?;
                    if self.dialect.cuts_loops {
                        let int = type_name(self.shader.types[counter.index()]);
                        self.line(&format!("if ({i} ^ {int}(zero)) < {end} {{ cut = 1; }}"));
                    }
                }
                Stmt::If(mask, block) => self.block(&format!("if {}", name(*mask)), block)?,
                Stmt::Barrier => self.line("workgroupBarrier();"),
                Stmt::Mma { .. } => return Err(error("WGSL has no tensor cores")),
            }
        }
        Ok(())
    }

    fn expr(&mut self, reg: Reg, expr: &Expr) -> String {
        match expr {
            Expr::Const(bits) => self.legaliser.constant(reg, *bits),
            Expr::Param(param) => {
                let [low, high] = [0, 1].map(|half| uniform(param_word(*param) + half));
                match self.shader.params[*param] {
                    Lane::I64 => from_bits(Lane::I64, &join(&low, &high)),
                    lane => from_bits(lane, &low),
                }
            }
            Expr::Thread => "i32(thread)".into(),
            Expr::Group => "i32(group)".into(),
            Expr::Lanes(op, args) => self.legaliser.op(*op, args),
            Expr::Swap(value, distance) => self.legaliser.swap(*value, *distance),
        }
    }

    fn load(&mut self, cells: &Cells) {
        match cells.memory {
            Memory::Port(port) => {
                self.storage.load(port, cells).iter().for_each(|line| self.line(line));
            }
            Memory::Shared(array) => {
                for (i, &reg) in cells.regs.iter().enumerate() {
                    self.legaliser.note_shared(reg);
                    self.line(&format!("let {} = {};", name(reg), shared(array, cells, i)));
                }
            }
        }
    }

    fn store(&mut self, cells: &Cells) {
        match cells.memory {
            Memory::Port(port) => {
                self.line(&format!("{{ {} }}", self.storage.store(port, cells).join(" ")));
            }
            Memory::Shared(array) => {
                for (i, &reg) in cells.regs.iter().enumerate() {
                    self.line(&format!("{} = {};", shared(array, cells, i), name(reg)));
                }
            }
        }
    }

    fn block(&mut self, head: &str, Block { carries, body }: &Block) -> Result<()> {
        for carry in carries {
            self.line(&format!("var {} = {};", name(carry.value), name(carry.init)));
        }
        self.line(&format!("{head} {{"));
        self.depth += 1;
        self.body(body)?;
        // One carry's next value may be another's current one.
        for carry in carries {
            self.line(&format!("let next{} = {};", carry.value.0, name(carry.next)));
        }
        for carry in carries {
            self.line(&format!("{} = next{};", name(carry.value), carry.value.0));
        }
        self.depth -= 1;
        self.line("}");
        Ok(())
    }
}

/// One of some cells of a shared array.
fn shared(array: usize, cells: &Cells, i: usize) -> String {
    let step = if i == 0 { String::new() } else { format!(" + {i}") };
    format!("s{array}[u32({}){step}]", name(cells.index))
}
