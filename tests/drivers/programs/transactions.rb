# Commits 20 transactions and rolls 20 back.
require "pg"

conn = PG.connect(ENV.fetch("TEST_CONNINFO"))
40.times do |n|
  conn.transaction do
    conn.exec_params("INSERT INTO t VALUES ($1)", [n])
    raise IndexError if n.odd?
  end
rescue IndexError
  next
end
