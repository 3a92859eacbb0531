// The suite's servers listen on every interface. They read their port as soon as `listen` returns, and
// Node's `listen(port, host)` binds only later, so this calls the step that binds.
const { Server } = require("node:net");
Server.prototype.listen = function (port, ...rest) {
  for (const callback of rest.filter((arg) => typeof arg === "function")) this.once("listening", callback);
  this._listen2("127.0.0.1", Number(port), 4);
  return this;
};
