# ActiveRecord: its prepared statements, nested transactions, errors and reconnecting.
require "active_record"
require "pg"

given = PG::Connection.conninfo_parse(ENV.fetch("TEST_CONNINFO")).select { |option| option[:val] }
options = given.to_h { |option| [option[:keyword].to_sym, option[:val]] }
ActiveRecord::Base.establish_connection(adapter: "postgresql", database: options[:dbname], **options)
ActiveRecord::Base.connection.create_table(:birds) do |table|
  table.text :name, index: { unique: true }
end

class Bird < ActiveRecord::Base; end

3.times do |round|
  Bird.transaction do
    Bird.create!(name: "héron #{round}")
    Bird.transaction(requires_new: true) do
      Bird.create!(name: "rolled back")
      Bird.create!(name: "héron #{round}")
    end
  rescue ActiveRecord::RecordNotUnique => error
    puts "error: #{error.cause.class}"
  end
  puts "found: #{Bird.find_by!(name: "héron #{round}").id}"
  round.zero? ? Bird.connection.reconnect! : Bird.connection_pool.disconnect!
end
puts "kept: #{Bird.order(:id).pluck(:name).join(", ")}"
