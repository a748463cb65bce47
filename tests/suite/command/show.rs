//! `jounce show`.

use expect_test::expect;

use super::*;

fn with_graph(graph: &Graph) -> Result<Shell> {
    let shell = Shell::new();
    io::write(shell.path("net.json"), graph.to_json())?;
    Ok(shell)
}

#[test]
fn the_steps_are_shown_with_what_they_read() -> Result<()> {
    let (x, w) = (var("x", dims!["batch", 40], DType::F32), var("w", dims![40, 40], DType::F32));
    let shell = with_graph(&Graph::new([("y", x.matmul(w).tanh() + &x)])?)?;
    io::save(shell.path("net.safetensors"), &BTreeMap::from([("w", zeros([40, 40]))]))?;
    expect![[r#"
        inputs
          x  f32[batch, 40]
        weights
          w  f32[40, 40]
        steps, assuming batch = 8 (--shape gives others)
          %0  matmul  f32[8, 40] [40, 40]  <- x, w
          %1  kernel(tanh, add)  f32[320]  <- x, %0
        outputs
          y  f32[batch, 40]  <- %1
    "#]]
    .assert_eq(&shell.run("show net.json"));
    expect![[r##"
        digraph {
          node [shape=box, style="rounded,filled", fontname=monospace, fontsize=11]
          n0 [label="x\nf32[100, 40]", fillcolor="#e3f4e1", color="#4c9a52"]
          n1 [label="matmul\nf32[100, 40] [40, 40]\nw", fillcolor="#fdf0d9", color="#cf9435"]
          n2 [label="tanh, add\nf32[4000]", fillcolor="#e4eefb", color="#4a7fc1"]
          n3 [label="y\nf32[100, 40]", fillcolor="#f3e5f6", color="#9a5aa8"]
          n0 -> n1
          n0 -> n2
          n1 -> n2
          n2 -> n3
        }
    "##]]
    .assert_eq(&shell.run("show net.json --shape x=100,40 --format dot"));
    shell.refuses("show net.json --shape x=3,5", "declared as 40");
    shell.refuses("show net.json -o net.json", "would replace");

    shell.run("show net.json -o net.svg");
    let svg = fs::read_to_string(shell.path("net.svg")).unwrap();
    assert_eq!((svg.matches("rx=").count(), svg.matches("fill='none'").count()), (4, 4));
    assert!(svg.starts_with("<svg") && svg.contains(">assuming batch = 8<"));
    Ok(())
}

#[test]
fn sizes_are_found_that_the_graph_accepts() -> Result<()> {
    let image = var("image", dims!["n", "height", "width"], DType::F32);
    let shell = with_graph(&Graph::new([("y", image.reshape((&image.dims()[0], 49)).exp())])?)?;
    assert!(shell.run("show net.json").contains("assuming height = 7, n = 8, width = 7"));
    let shell = with_graph(&Graph::new([("y", image.reshape((&image.dims()[0], 50)))])?)?;
    shell.refuses("show net.json", "--shape");
    Ok(())
}

#[test]
fn a_size_is_a_formula_unless_that_is_long() -> Result<()> {
    let x = var("x", dims!["n"], DType::F32);
    let thinned = (0..3).fold(x.clone(), |x, _| x.slice(s![1..;2]));
    let shell = with_graph(&Graph::new([("y", x.tile(3)), ("z", thinned)])?)?;
    let text = shell.run("show net.json");
    assert!(text.contains("y  f32[3*n]") && text.contains("z  f32[~1]"), "{text}");

    let triples = var("x", dims![&x.dims()[0] * &jounce::Dim::int(3)], DType::F32);
    let shell = with_graph(&Graph::new([("y", -triples)])?)?;
    let text = shell.run("show net.json");
    assert!(text.contains("x  f32[3*n]") && text.contains("assuming n = 8"), "{text}");
    assert!(shell.run("show net.json --shape x=12").contains("y  f32[12]"));
    shell.refuses("show net.json --shape x=10", "declared as 3*n");
    Ok(())
}

#[test]
fn sparse_programs_and_loops_are_shown() -> Result<()> {
    let x = sparse::var("x", dims![6, 50], DType::F32, Storage::Csr);
    let w = var("w", dims![50, 4], DType::F32);
    let y = iterate(100, |y: &Array| y.sin(), &x.matmul(w));
    let shell = with_graph(&Graph::new([("y", y), ("twice", x * 2.0)])?)?;
    expect![[r#"
        inputs
          x  f32[6, 50] csr
          w  f32[50, 4]
        steps
          %0  sparse_product  f32[48] [48] [7] [50, 4]  <- x, w
          %1  kernel(mul)  f32[48]  <- x
          %2  scan  100 steps  <- %0
        outputs
          y      f32[6, 4]       <- %2
          twice  f32[6, 50] csr  <- x, %1
    "#]]
    .assert_eq(&shell.run("show net.json"));
    Ok(())
}

#[test]
fn names_stay_text() -> Result<()> {
    let name = "\"]; <b>&amp;</b> {a|<p>} \\N\n\u{1b}\0\\";
    let shell = with_graph(&Graph::new([("y", -var(name, dims![2], DType::F32))])?)?;
    let shown = |format| shell.run(&format!("show net.json --format {format}"));
    assert!(shown("text").contains(r#"  "]; <b>&amp;</b> {a|<p>} \N\n\u{1b}\u{0}\  f32[2]"#));
    let dot = r#"[label="\"]; <b>&amp;amp;</b> {a|<p>} \\N\\n\\u{1b}\\u{0}\\\nf32[2]", "#;
    assert!(shown("dot").contains(dot));
    let svg = r#">"]; &lt;b&gt;&amp;amp;&lt;/b&gt; {a|&lt;p&gt;} \N\n\u{1b}\u{0}\</text>"#;
    assert!(shown("svg").contains(svg));

    // The same goes for the names of sizes and of outputs.
    let name = "]]>\\l\u{9b}\u{202e}\u{ffff}";
    let shell = with_graph(&Graph::new([(name, -var("x", dims![name], DType::F32))])?)?;
    for format in ["text", "dot", "svg"] {
        let shown = shell.run(&format!("show net.json --format {format}"));
        assert!(shown.is_ascii() && (format != "svg" || !shown.contains("]]>")), "{shown}");
        assert!(format != "dot" || !shown.replace(r"\\", "").contains(r"\l"), "{shown}");
    }
    Ok(())
}
