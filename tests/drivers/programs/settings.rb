# Two connections, each with its own result limit. It prints what each of them sees.
require "pg"

LIMIT = :oxipq_max_result_bytes

def fetch(conn)
  conn.exec("SELECT repeat('x', 5000)").getvalue(0, 0).length
rescue PG::Error => error
  "#{error.class.name.delete_prefix('PG::')} #{error.result.error_field(PG::PG_DIAG_SQLSTATE)}"
end

small = PG.connect("#{ARGV[0]} #{LIMIT}=1kB", application_name: "small")
large = PG.connect(ARGV[0], LIMIT => "1 MB")
[small, large].each do |conn|
  raise "not oxipq" unless conn.parameter_status("oxipq_version")
  conn.reset
  copy = PG.connect(conn.conninfo_hash.compact)
  puts [conn.conninfo_hash[LIMIT], fetch(conn), fetch(copy)].join(", ")
end
