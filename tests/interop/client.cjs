// The official TypeScript client. Lists the tools, makes the other requests, and prints it all as JSON.
const http = require("node:http");
const { Readable } = require("node:stream");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const { command, socketPath, url, calls, lists = [] } = JSON.parse(process.argv[2]);

// Node's own fetch cannot reach a Unix socket.
function fetchOverSocket(target, { method, headers, body, signal }) {
  return new Promise((resolve, reject) => {
    const options = { socketPath, method, signal, headers: Object.fromEntries(new Headers(headers)) };
    const onReply = (reply) =>
      resolve(new Response(Readable.toWeb(reply), { status: reply.statusCode, headers: reply.headers }));
    http.request(target, options, onReply).on("error", reject).end(body);
  });
}

async function main() {
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(
    command
      ? new StdioClientTransport({ command: command[0], args: command.slice(1) })
      : new StreamableHTTPClientTransport(new URL(url), { fetch: fetchOverSocket }),
  );
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [];
  for (const list of lists) results.push(await client[list]());
  for (const [name, args] of calls) results.push(await client.callTool({ name, arguments: args }));
  await client.close();
  console.log(JSON.stringify({ tools, results }));
}

main();
