// Loads and searches vectors with node-postgres. It connects as psql does, by the PG* variables.
const { Client } = require("pg");
const { realArray } = require("./real-array");

// Stands in for an embedding model.
const embed = (item) => Array.from({ length: 64 }, (_, i) => Math.sin(item * (i + 1)));

async function load(client) {
  await client.query("BEGIN");
  await client.query("CREATE EXTENSION IF NOT EXISTS nnembed");
  await client.query("CREATE TABLE items (id integer PRIMARY KEY, shelf integer, embedding real[])");
  for (let item = 1; item <= 5000; item++) {
    await client.query("INSERT INTO items VALUES ($1, $2, $3)", [item, item % 4, realArray(embed(item))]);
  }
  await client.query("CREATE INDEX items_nearest ON items USING nnembed (embedding)");
  await client.query("ANALYZE items");
  await client.query("COMMIT");
}

async function main() {
  const client = new Client();
  await client.connect();
  try {
    await load(client);
    const { rows } = await client.query(
      "SELECT id, embedding <-> $1 AS distance FROM items WHERE shelf = $2 ORDER BY distance LIMIT 5",
      [realArray(embed(7)), 3],
    );
    for (const { id, distance } of rows) {
      console.log(`${id} ${distance}`);
    }
  } finally {
    await client.end();
  }
}

main();
