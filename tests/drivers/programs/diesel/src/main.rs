//! Diesel: prepared statements with binary values, COPY, single-row mode, errors and NOTIFY.

use diesel::connection::SimpleConnection;
use diesel::pg::PgRowByRowLoadingMode;
use diesel::prelude::*;
use diesel::result::Error::DatabaseError;

diesel::table! {
    birds (id) {
        id -> Integer,
        name -> Nullable<Text>,
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let conn = &mut PgConnection::establish(&std::env::var("TEST_CONNINFO")?)?;
    conn.batch_execute("CREATE TABLE birds (id int PRIMARY KEY, name text); LISTEN nest")?;

    let bird = |id: i32, name: Option<&'static str>| (birds::id.eq(id), birds::name.eq(name));
    let first_two = [bird(1, Some("héron")), bird(2, None)];
    let inserted = diesel::insert_into(birds::table).values(&first_two);
    println!("inserted: {}", inserted.execute(conn)?);

    let flock: Vec<_> = (3..=1000).map(|id| bird(id, Some("starling"))).collect();
    let copied = diesel::copy_from(birds::table).from_insertable(flock);
    println!("copied: {}", copied.execute(conn)?);

    let rows: Vec<(i32, Option<String>)> = birds::table.order(birds::id).limit(3).load(conn)?;
    println!("rows: {rows:?}");

    let ids = birds::table.select(birds::id);
    let sum: QueryResult<i32> = ids.load_iter::<i32, PgRowByRowLoadingMode>(conn)?.sum();
    println!("sum, row by row: {}", sum?);

    let duplicate = diesel::insert_into(birds::table).values(bird(1, None));
    if let Err(DatabaseError(kind, report)) = conn.transaction(|conn| duplicate.execute(conn)) {
        println!("error: {kind:?} {:?}", report.constraint_name());
    }

    conn.batch_execute("NOTIFY nest, 'hatched'")?;
    for notification in conn.notifications_iter() {
        println!("notified: {}", notification?.payload);
    }
    Ok(())
}
