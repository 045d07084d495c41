# Writes steadily through ActiveRecord's pool, and prints what became of each write.

require "active_record"

$stdout.sync = true

def report(outcome, number, detail)
  puts [outcome, number, Process.clock_gettime(Process::CLOCK_MONOTONIC), *detail.to_s.split].join(" ")
end

ActiveRecord::Base.establish_connection(
  adapter: "postgresql", host: ENV.fetch("PGHOST"), port: ENV.fetch("PGPORT"),
  database: ENV.fetch("PGDATABASE"), connect_timeout: ENV.fetch("PGCONNECT_TIMEOUT")
)
0.step do |number|
  begin
    port = ActiveRecord::Base.connection_pool.with_connection do |conn|
      conn.transaction { conn.select_value("SELECT write(#{conn.quote(ARGV[0])}, #{number})") }
    end
    report("done", number, port)
  rescue ActiveRecord::ActiveRecordError, PG::Error => error
    report("failed", number, error.message)
  end
  sleep 0.05
end
