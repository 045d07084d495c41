# Ruby's pg: pipeline, COPY, single-row mode, errors, notices, large objects and reset.
require "pg"

conn = PG.connect(ENV.fetch("TEST_CONNINFO"))
conn.set_notice_receiver { |notice| puts "notice: #{notice.error_field(PG::PG_DIAG_MESSAGE_PRIMARY)}" }
conn.exec("DROP TABLE IF EXISTS birds; CREATE TABLE birds (id int PRIMARY KEY, name text)")
conn.prepare("add", "INSERT INTO birds VALUES ($1, $2)")

conn.enter_pipeline_mode
[[1, "héron"], [2, nil]].each { |row| conn.send_query_prepared("add", row) }
conn.pipeline_sync
statuses = Array.new(5) { conn.get_result&.then { |result| result.res_status(result.result_status) } }
conn.exit_pipeline_mode
puts "pipeline: #{statuses.map { |status| status || "-" }.join(" ")}"

copy = conn.copy_data("COPY birds FROM STDIN", PG::TextEncoder::CopyRow.new) do
  (3..1000).each { |id| conn.put_copy_data([id, "starling"]) }
end
puts "copied: #{copy.cmd_tuples}"

conn.exec_params("SELECT * FROM birds WHERE id < $1 ORDER BY id", [3]).each_row do |id, name|
  puts "row: #{id} #{name || "NULL"}"
end

conn.send_query("SELECT id FROM birds")
conn.set_single_row_mode
puts "sum, row by row: #{conn.get_result.stream_each_row.sum { |(id)| id.to_i }}"
conn.discard_results

begin
  conn.exec_prepared("add", [1, "duplicate"])
rescue PG::UniqueViolation => error
  puts "error: #{error.result.error_field(PG::PG_DIAG_CONSTRAINT_NAME)}"
end

conn.transaction do
  object = conn.lo_open(conn.lo_creat, PG::INV_READ | PG::INV_WRITE)
  conn.lo_write(object, "a feather")
  conn.lo_lseek(object, 2, PG::SEEK_SET)
  puts "large object: #{conn.lo_read(object, 100)}"
end

conn.reset
puts "after reset: #{conn.exec("SELECT #{conn.escape_literal("it's \\ back")}").getvalue(0, 0)}"
