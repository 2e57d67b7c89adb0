// Runs the same calls on embedded LanceDB and on a server, and prints both lists of outcomes as JSON.
// Arguments: a folder, the server's HTTP address, a token.
// No step sends SQL, which would go to another port.

import * as lancedb from "@lancedb/lancedb";

const WORDS = ["fox", "dog", "whale", "kite", "oak"];
const QUERY = [0.3, 0.8, 0.1, 0.5];

function docs(first: number, count: number) {
  return Array.from({ length: count }, (_, i) => first + i).map((id) => ({
    id,
    body: `${WORDS[id % 5]} ${"lamp ".repeat(id % 4)}${WORDS[id % 3]}`,
    vector: [1, 2, 3, 4].map((axis) => Math.abs(Math.sin(id * axis + axis))),
  }));
}

async function rows(query: { toArray(): Promise<any[]> }) {
  return (await query.toArray()).map((row) => ({ ...row }));
}

async function sorted(query: { toArray(): Promise<any[]> }) {
  return (await rows(query)).sort((a, b) => a.id - b.id);
}

async function play(db: lancedb.Connection) {
  const t = await db.createTable("docs", docs(0, 300));
  const near = () => t.vectorSearch(QUERY).select(["id", "_distance"]).limit(4);
  const steps: Record<string, () => Promise<unknown>> = {
    "list": () => db.tableNames(),
    "schema": async () => (await t.schema()).fields.map(String),
    "open a missing table": () => db.openTable("ghost"),
    "create twice": () => db.createTable("docs", docs(0, 1)),
    "add": () => t.add(docs(300, 5)),
    "count": () => t.countRows("id >= 290"),
    "scan": () => rows(t.query().where("body LIKE 'oak%'").select(["id", "body"]).offset(2).limit(3)),
    "vector search": () => rows(near()),
    "filtered cosine search": () => rows(near().distanceType("cosine").where("id % 2 = 0")),
    "update": () => t.update({ where: "id < 3", valuesSql: { id: "id + 1000" } }),
    "upsert": () => t.mergeInsert("id").whenMatchedUpdateAll().whenNotMatchedInsertAll().execute(docs(304, 2)),
    "delete": () => t.delete("id BETWEEN 10 AND 19"),
    "text index": () => t.createIndex("body", { config: lancedb.Index.fts() }),
    "vector index": () => t.createIndex("vector", { config: lancedb.Index.ivfFlat({ numPartitions: 2 }) }),
    "indexes": async () => (await t.listIndices()).map((index) => [index.name, index.indexType]).sort(),
    "indexed search": () => rows(near().nprobes(2)),
    "text search": () => sorted(t.query().fullTextSearch("kite").select(["id", "_score"]).limit(100)),
    "add a column": () => t.addColumns([{ name: "twice", valueSql: "id * 2" }]),
    "the changed rows": () => sorted(t.query().where("id > 302").select(["id", "twice"])),
    "check out": async () => [await t.checkout(1), await t.countRows(), await t.checkoutLatest()],
    "drop": async () => [await db.dropTable("docs"), await db.tableNames()],
  };
  const outcomes: Record<string, unknown> = {};
  for (const [name, step] of Object.entries(steps)) {
    outcomes[name] = await step().then(
      (value) => ({ value }),
      (error) => ({ error: String(error).match(/not found|already exists/)?.[0] ?? String(error) }),
    );
  }
  return outcomes;
}

const [folder, hostOverride, apiKey] = process.argv.slice(2);
const embedded = await play(await lancedb.connect(folder));
const served = await play(await lancedb.connect("db://lance", { apiKey, hostOverride, region: "us-east-1" }));
console.log(JSON.stringify({ embedded, served }));
