// The node-postgres probe: see ../drivers.py.
const { readFileSync } = require("node:fs");
const { Client } = require("pg");
const { realArray } = require("../../../examples/node/real-array");

const [binding, statement, prepared, rounds] = process.argv.slice(2);
const [placeholder, getParameter] = {
  Array: ["$1", (vector) => vector],
  JSON: ["nnembed_parse($1)", JSON.stringify],
  "realArray()": ["$1", realArray],
}[binding];

async function main() {
  const lines = readFileSync(0, "utf8").trim().split("\n");
  const vectors = lines.map((line) => line.split(" ").map(Math.fround));
  const query = {
    text: statement.split("?").join(placeholder),
    name: prepared === "true" ? "probe" : undefined,
  };
  const client = new Client();
  await client.connect();
  for (let round = 0; round < Number(rounds); round++) {
    const start = process.hrtime.bigint();
    const resultIds = [];
    for (const vector of vectors) {
      const { rows } = await client.query({ ...query, values: [getParameter(vector)] });
      resultIds.push(rows.map((row) => row.id));
    }
    console.log(JSON.stringify([Number(process.hrtime.bigint() - start), resultIds]));
  }
  await client.end();
}

main();
