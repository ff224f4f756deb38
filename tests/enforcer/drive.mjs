// Drives a stdio server with the official TypeScript client: drive.mjs NODE_MODULES JOB
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const { command, args, calls } = JSON.parse(process.argv[3]);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const [name, values] of calls) results.push(await client.callTool({ name, arguments: values }));
console.log(JSON.stringify({ tools, results }));
await client.close();
