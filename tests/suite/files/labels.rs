use std::collections::{BTreeMap, HashMap};
use std::hash::Hasher;

use jounce::Frozen;
use jounce::prelude::*;

fn names(tree: &impl Tree) -> Vec<String> {
    let mark = |label: jounce::Label| label.name + if label.is_frozen { "*" } else { "" };
    tree.labels().into_iter().map(mark).collect()
}

#[test]
fn names_follow_fields_positions_and_keys() {
    #[derive(Clone, Tree)]
    struct Wrapper(Array);
    #[derive(Clone, Tree)]
    enum Layer {
        Named { r#type: Wrapper, bias: Option<Box<Array>> },
        Pair(Array, Frozen<Array>),
        Nothing,
    }
    let x = || array(1);
    let layers = [
        Layer::Named { r#type: Wrapper(x()), bias: Some(x().into()) },
        Layer::Nothing,
        Layer::Pair(x(), x().into()),
    ];
    assert_eq!(names(&layers), ["0.type", "0.bias", "2.0", "2.1*"]);
    let nested = (Frozen((Frozen(x()), x())), 7, vec![x()]);
    assert_eq!(names(&nested), ["0.0*", "0.1*", "2.0"]);
    assert_eq!(names(&x()), [""]);

    let by_text = HashMap::from([("é.b".to_owned(), x()), ("a".to_owned(), x())]);
    assert_eq!(names(&by_text), ["a", "é.b"]);
    assert_eq!(names(&BTreeMap::from([((-3, "w", 255u8), x())])), ["-3.w.255"]);
}

#[test]
fn the_leaves_of_a_tree_that_is_not_derived_are_numbered() {
    #[derive(Clone)]
    struct Pair([Array; 2]);
    impl Tree for Pair {
        fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Array)) {
            self.0.iter().for_each(visit);
        }

        fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Array)) {
            self.0.iter_mut().for_each(visit);
        }

        fn describe(&self, _: &mut impl Hasher) {}
    }
    assert_eq!(names(&BTreeMap::from([("p", Pair([array(1), array(2)]))])), ["p.0", "p.1"]);
}
