// libpqxx: prepared statements, COPY, its own pipeline, errors, escaping and large objects.
#include <cstdlib>
#include <iostream>
#include <pqxx/pqxx>

static void fill(pqxx::connection &conn)
{
    pqxx::work tx{conn};
    tx.exec("CREATE TABLE birds (id int PRIMARY KEY, name text)");
    conn.prepare("add", "INSERT INTO birds VALUES ($1, $2)");
    tx.exec_prepared("add", 1, "héron");
    tx.exec_prepared("add", 2, nullptr);
    pqxx::stream_to flock{tx, "birds"};
    for (int id = 3; id <= 1000; id++)
        flock << std::make_tuple(id, std::string{"starling"});
    flock.complete();
    tx.commit();
}

static void query(pqxx::connection &conn)
{
    pqxx::work tx{conn};
    for (const auto &row : tx.exec_params("SELECT * FROM birds WHERE id < $1 ORDER BY id", 3))
        std::cout << "row: " << row["id"].as<int>() << ' '
                  << row["name"].as<std::string>("NULL") << '\n';

    pqxx::pipeline pipeline{tx};
    pipeline.insert("SELECT sum(id) FROM birds");
    pipeline.insert("SELECT " + tx.quote("it's \\ quoted"));
    while (!pipeline.empty())
        std::cout << "pipeline: " << pipeline.retrieve().second[0][0].c_str() << '\n';
}

static void violate(pqxx::connection &conn)
{
    try {
        pqxx::work{conn}.exec_prepared("add", 1, "duplicate");
    } catch (const pqxx::unique_violation &error) {
        std::cout << "error: " << error.sqlstate() << '\n';
    }
}

static void large_object(pqxx::connection &conn)
{
    pqxx::work tx{conn};
    pqxx::largeobjectaccess object{tx};
    object.write(std::string{"a feather"});
    object.seek(2, std::ios::beg);
    char contents[100] = {};
    object.read(contents, sizeof contents - 1);
    std::cout << "large object: " << contents << '\n';
}

int main()
{
    pqxx::connection conn{std::getenv("TEST_CONNINFO")};
    fill(conn);
    query(conn);
    violate(conn);
    large_object(conn);
}
