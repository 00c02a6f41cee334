//! Large jobs plan, on a test thread's small stack, and runaway ones are refused.

use expect_test::expect;
use fuseline_expr::{ArithmeticOp, Expr, Field, TypeKind, Value, build};
use fuseline_plan::{Calc, JobSettings, LogicalGraph, Node, Operation, Sink};

use super::{Lenient, check, job};

#[test]
fn a_thousand_stages_are_one_chain() {
    let planned = job(1, &format!("sequence(1, 9) {} |> print();", "|> map(n + 1 as n)".repeat(1_000)));
    assert_eq!(planned.vertices.iter().map(|vertex| vertex.operators.len()).collect::<Vec<_>>(), [1_002]);
}

#[test]
fn a_thousand_unions_feed_one_operator() {
    let stages = "|> union(s)".repeat(1_000);
    let planned = job(1, &format!("let s = sequence(1, 9); s {stages} |> print();"));
    assert_eq!(planned.vertices[1].inputs.len(), 1_001);
}

#[test]
fn doubling_unions_meet_the_edge_limit() {
    let doublings: String = (0..64).map(|n| format!("let s{} = s{n} |> union(s{n});", n + 1)).collect();
    check(
        1,
        &format!("let s0 = sequence(1, 9); {doublings} s64 |> print();"),
        expect![[r#"
            error: the unions of this job make more than 20000 edges
            help: a union makes an edge for each stream in it, so uniting a union with itself doubles them; unite fewer
        "#]],
    );
}

#[test]
fn merging_does_not_multiply_expressions() {
    let columns = vec![Field::new("x", TypeKind::Int.not_null())];
    let x = Expr::column(0, columns[0].ty.clone());
    let square =
        Calc { filter: None, projection: vec![build::arithmetic(ArithmeticOp::Multiply, x.clone(), x).unwrap()] };
    let mut graph = LogicalGraph::default();
    let mut last = graph.add(Node::new(Operation::Values(vec![vec![Value::Int(1)]]), vec![], columns.clone(), None));
    for _ in 0..200 {
        last = graph.add(Node::new(Operation::Calc(square.clone()), vec![last], columns.clone(), None));
    }
    graph.add(Node::new(Operation::Sink(Sink::Collect), vec![last], columns, None));

    let mut parts = 0;
    for operator in &crate::plan(&graph, &JobSettings::default(), &Lenient).unwrap().vertices[0].operators {
        if let Operation::Calc(calc) = &operator.operation {
            calc.projection[0].walk(&mut |_| parts += 1);
        }
    }
    assert!((400..2_000).contains(&parts), "{parts}");
}
