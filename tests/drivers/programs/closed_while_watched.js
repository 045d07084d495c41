// Finishes each connection while libuv watches it, and prints each query's answer.

const Libpq = require("libpq");

function serve(request) {
  const conn = new Libpq();
  conn.connectSync(process.env.TEST_CONNINFO);
  conn.on("readable", () => {
    conn.consumeInput();
    if (conn.isBusy()) return;
    conn.getResult();
    console.log(conn.getvalue(0, 0));
    while (conn.getResult());
    conn.finish();
    if (request < 3) setTimeout(serve, 10, request + 1);
  });
  conn.sendQuery(`SELECT ${request}`);
  conn.startReader();
}

serve(1);
