// Writes the shared edge values, or checks what other clients wrote.

import { connect } from "tabledex";

import { checkEdges, writeEdges } from "./support/edges.js";

const [command, ...writers] = process.argv.slice(2);
const client = connect(process.env.TABLEDEX_ENDPOINT);

if (command === "write" && writers.length === 0) {
  console.log(`typescript wrote ${await writeEdges(client)} cases`);
} else if (command === "read" && writers.length > 0) {
  for (const writer of writers) {
    console.log(`typescript read ${writer}'s ${await checkEdges(client, writer)} cases exactly`);
  }
} else {
  console.error("usage: interop write | interop read WRITER...");
  process.exitCode = 2;
}
client.close();
