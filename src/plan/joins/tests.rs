//! Random joins give the same rows in any order that made-up sizes lead to.

use std::collections::HashMap;

use arrow::util::pretty::pretty_format_batches;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::prelude::*;

use super::{Estimated, Orderer, key_of};

const TABLES: usize = 5;

fn values(random: &mut StdRng) -> String {
    let mut value = || ["NULL", "0", "1", "1", "2"][random.random_range(0..5)];
    Vec::from_iter((0..6).map(|_| format!("({}, {})", value(), value()))).join(", ")
}

fn query(random: &mut StdRng) -> String {
    let mut from = "t0".to_string();
    for table in 1..random.random_range(3..=TABLES) {
        let kind = ["", "", "", "", "LEFT", "RIGHT", "FULL"][random.random_range(0..7)];
        let mut test = |operators: &[&str]| {
            let operator = operators[random.random_range(0..operators.len())];
            let [own, other] = [(); 2].map(|()| ["a", "b"][random.random_range(0..2)]);
            format!("(t{table}.{own} {operator} t{}.{other})", random.random_range(0..table))
        };
        let tests = [test(&["=", "=", "=", "<", "IS NOT DISTINCT FROM"]), test(&["=", "<=", "<>"])];
        from += &format!(" {kind} JOIN t{table} ON {}", tests[..random.random_range(1..=2)].join(" AND "));
    }
    format!("SELECT * FROM {from}")
}

/// As sorted lines. The plan is not optimised again, which could undo its order.
async fn rows(session: &SessionContext, plan: &LogicalPlan) -> Result<Vec<String>> {
    let physical = DefaultPhysicalPlanner::default().create_physical_plan(plan, &session.state()).await?;
    let text = pretty_format_batches(&collect(physical, session.task_ctx()).await?)?.to_string();
    let mut lines: Vec<_> = text.lines().skip(3).filter(|line| line.starts_with('|')).map(String::from).collect();
    lines.sort();
    Ok(lines)
}

#[tokio::test]
async fn any_order_gives_the_rows_of_the_plain_plan() -> Result<()> {
    let mut reordered = 0;
    let mut with_rows = 0;
    for seed in 0..150 {
        let random = &mut StdRng::seed_from_u64(seed);
        let session = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        for table in 0..TABLES {
            session.sql(&format!("CREATE TABLE t{table} (a INT, b INT) AS VALUES {}", values(random))).await?;
        }
        let query = query(random);
        let plain = session.sql(&query).await?.into_optimized_plan()?;
        let mut scans = HashMap::new();
        plain.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                let rows = 10_f64.powi(random.random_range(0..7));
                scans.insert(key_of(scan), Estimated::of_unknown_values(node.clone(), rows));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let ordered = Orderer { scans }.sized(plain.clone())?.plan;
        let expected = rows(&session, &plain).await?;
        assert_eq!(rows(&session, &ordered).await?, expected, "seed {seed}: {query}");
        reordered += usize::from(ordered != plain);
        with_rows += usize::from(!expected.is_empty());
    }
    assert!(reordered > 100 && with_rows > 75, "{reordered} were reordered, and {with_rows} gave rows");
    Ok(())
}
