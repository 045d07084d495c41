// Stops its own backend, and prints how long the next query waited and its error.

const assert = require("assert");
const Libpq = require("libpq");

const conn = new Libpq();
conn.connectSync(process.env.TEST_CONNINFO);
conn.exec("SELECT pg_backend_pid()");
const backend = Number(conn.getvalue(0, 0));
process.kill(backend, "SIGSTOP");
process.on("exit", () => process.kill(backend, "SIGCONT"));

const start = performance.now();
conn.on("readable", () => {
  conn.stopReader();
  assert(!conn.consumeInput());
  console.log((performance.now() - start) / 1000, conn.errorMessage());
  conn.finish();
});
assert(conn.sendQuery("SELECT 1"));
conn.startReader();
