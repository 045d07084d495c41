# Closes each connection after Ruby has waited for its socket, and prints each query's answer.

require "pg"

3.times do |request|
  conn = PG.connect(ENV.fetch("TEST_CONNINFO"))
  conn.send_query("SELECT #{request}")
  conn.socket_io.wait_readable
  puts conn.get_last_result.getvalue(0, 0)
  conn.close
  GC.start
end
