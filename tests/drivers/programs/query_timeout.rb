# Runs each argument after the client's name, and prints the backend and what was raised.

require "json"
require "pg"

conninfo = ENV.fetch("TEST_CONNINFO")
if ARGV.shift == "pg"
  conn = PG.connect(conninfo)
  ask = ->(sql) { conn.transaction { conn.exec(sql).getvalue(0, 0) } }
else
  require "active_record"
  options = PG::Connection.conninfo_parse(conninfo).to_h { [_1[:keyword], _1[:val]] }.compact
  ActiveRecord::Base.establish_connection(adapter: "postgresql", **options)
  ask = ->(sql) { ActiveRecord::Base.transaction { ActiveRecord::Base.connection.select_value(sql) } }
end

ARGV.each do |sql|
  ask.call(sql)
rescue StandardError => error
  puts JSON.generate([ask.call("SELECT pg_backend_pid()"), error.class.name, error.message])
end
