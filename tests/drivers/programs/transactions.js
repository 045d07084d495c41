// Commits 20 transactions and rolls 20 back. Like pg-native, it looks only once the socket is readable.

const assert = require("assert");
const Libpq = require("libpq");

const conn = new Libpq();
conn.connectSync(process.env.TEST_CONNINFO);
conn.setNonBlocking(true);

function run(sql, ...parameters) {
  assert(parameters.length ? conn.sendQueryParams(sql, parameters) : conn.sendQuery(sql));
  assert.equal(conn.flush(), 0);
  return new Promise((resolve) => {
    conn.on("readable", () => {
      assert(conn.consumeInput());
      while (!conn.isBusy()) {
        if (!conn.getResult()) {
          conn.stopReader();
          conn.removeAllListeners("readable");
          return resolve();
        }
        assert.equal(conn.resultStatus(), "PGRES_COMMAND_OK");
      }
    });
    conn.startReader();
  });
}

(async () => {
  for (let n = 0; n < 40; n++) {
    await run("BEGIN");
    await run("INSERT INTO t VALUES ($1)", String(n));
    await run(n % 2 ? "ROLLBACK" : "COMMIT");
  }
  conn.finish();
})();
