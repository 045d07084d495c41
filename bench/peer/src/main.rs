//! The pipeline, row and COPY workloads on tokio-postgres, with the arguments, checksum and
//! report of `bench/workloads`.
//!
//! For speed it runs on one thread, reads values as raw bytes, and hands COPY rows over in batches.

mod report;

use std::error::Error;
use std::pin::pin;
use std::{env, mem};

use bytes::{Bytes, BytesMut};
use futures_util::future::try_join_all;
use futures_util::{SinkExt, TryStreamExt};
use tokio_postgres::types::{FromSql, Type};
use tokio_postgres::{Client, NoTls, Row};

use report::{Checksum, Start};

type Outcome = Result<(), Box<dyn Error>>;

const NO_PARAMETERS: [&str; 0] = [];
const COPY_BATCH: usize = 64 * 1024;

/// A value as it arrived: `&str` would check its encoding, which libpq does not do.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

struct Workloads {
    client: Client,
    checksum: Checksum,
}

impl Workloads {
    fn consume(&self, row: &Row) {
        for column in 0..row.len() {
            self.checksum.note(row.get::<_, Raw>(column).0);
        }
    }

    async fn pipeline(&self, queries: usize, depth: usize) -> Outcome {
        let sql = "SELECT $1::text AS id, '7' AS number";
        let statement = self.client.prepare(sql).await?;
        let query = async || {
            let mut rows = pin!(self.client.query_raw(&statement, ["1234"]).await?);
            while let Some(row) = rows.try_next().await? {
                self.consume(&row);
            }
            Ok::<_, tokio_postgres::Error>(())
        };
        for done in (0..queries).step_by(depth) {
            try_join_all((0..depth.min(queries - done)).map(|_| query())).await?;
        }
        Ok(())
    }

    async fn rows(&self, sql: &str, times: usize) -> Outcome {
        let statement = self.client.prepare(sql).await?;
        for _ in 0..times {
            for row in &self.client.query(&statement, &[]).await? {
                self.consume(row);
            }
        }
        Ok(())
    }

    async fn single_row(&self, sql: &str) -> Outcome {
        let mut rows = pin!(self.client.query_raw(sql, NO_PARAMETERS).await?);
        while let Some(row) = rows.try_next().await? {
            self.consume(&row);
        }
        Ok(())
    }

    async fn copy_out(&self, count: usize, [a, b]: [usize; 2]) -> Outcome {
        let sql = format!(
            "/*out {count} {a} {b}*/ COPY (SELECT CASE i % 2 WHEN 1 THEN repeat('x', {a}) \
             ELSE repeat('x', {b}) END FROM (SELECT generate_series(1, {count}) i) s) \
             TO STDOUT BINARY"
        );
        let mut rows = pin!(self.client.copy_out(&sql).await?);
        while let Some(row) = rows.try_next().await? {
            self.checksum.note(&row);
        }
        Ok(())
    }

    async fn copy_in(&self, count: usize, sizes: [usize; 2]) -> Outcome {
        let lines = sizes.map(|size| self.line_of(size));
        let create = "CREATE TEMP TABLE sink (v text)";
        self.client.batch_execute(create).await?;
        let sql = "/*in*/ COPY sink FROM STDIN WHERE false";
        let mut sink = pin!(self.client.copy_in::<_, Bytes>(sql).await?);
        let mut batch = BytesMut::new();
        for line in lines.iter().cycle().take(count) {
            if batch.len() + line.len() > COPY_BATCH {
                let full = mem::replace(&mut batch, BytesMut::with_capacity(COPY_BATCH));
                sink.feed(full.freeze()).await?;
            }
            if line.len() > COPY_BATCH {
                sink.feed(line.clone()).await?;
            } else {
                batch.extend_from_slice(line);
            }
        }
        sink.feed(batch.freeze()).await?;
        self.checksum.add(sink.finish().await?);
        Ok(())
    }

    fn line_of(&self, size: usize) -> Bytes {
        let mut line = vec![b'x'; size - 1];
        if self.checksum.covers_every_byte {
            for (at, byte) in (0u32..).zip(&mut line) {
                *byte = b'a' + (at.wrapping_mul(2_654_435_761) >> 28) as u8;
            }
        }
        line.push(b'\n');
        line.into()
    }

    async fn run(&self, name: &str, numbers: &[usize]) -> Outcome {
        match (name, numbers) {
            ("pipeline", &[queries, depth]) => self.pipeline(queries, depth).await,
            ("rows", &[rows, columns, width, times]) => {
                self.rows(&rows_query(rows, columns, width), times).await
            }
            ("single_row", &[rows, columns, width]) => {
                self.single_row(&rows_query(rows, columns, width)).await
            }
            ("copy_out", &[rows, a, b]) => self.copy_out(rows, [a, b]).await,
            ("copy_in", &[rows, a, b]) => self.copy_in(rows, [a, b]).await,
            _ => Err(format!("no workload {name} {numbers:?}").into()),
        }
    }
}

fn rows_query(rows: usize, columns: usize, width: usize) -> String {
    let list = vec!["v"; columns].join(",");
    format!(
        "/*rows {rows} {columns} {width}*/ SELECT {list} \
         FROM (SELECT repeat('x', {width}) v, generate_series(1, {rows})) s"
    )
}

async fn measure(conninfo: &str, name: &str, numbers: &[usize]) -> Outcome {
    let (client, connection) = tokio_postgres::connect(conninfo, NoTls).await?;
    tokio::spawn(connection);
    let checksum = Checksum::from_environment();
    if checksum.covers_every_byte {
        client.batch_execute("/*verify*/ SELECT").await?;
    }
    let workloads = Workloads { client, checksum };
    let start = Start::now()?;
    workloads.run(name, numbers).await?;
    Ok(start.report(&workloads.checksum)?)
}

fn main() -> Outcome {
    let arguments: Vec<String> = env::args().collect();
    let [_, conninfo, name, numbers @ ..] = arguments.as_slice() else {
        return Err("usage: peer CONNINFO NAME [NUMBER...]".into());
    };
    let numbers: Result<Vec<usize>, _> = numbers.iter().map(|word| word.parse()).collect();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    runtime.block_on(measure(conninfo, name, &numbers?))
}
