# Stops its own backend, and prints how long the next query waited and what it raised.

require "pg"

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

conn = PG.connect(ENV.fetch("TEST_CONNINFO"))
backend = conn.backend_pid
Process.kill("STOP", backend)
start = now
begin
  conn.exec("SELECT 1")
rescue PG::ConnectionBad => error
  puts "#{now - start} #{error.message}"
ensure
  Process.kill("CONT", backend)
end
raise "the connection is still good" unless conn.status == PG::CONNECTION_BAD
