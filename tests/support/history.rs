//! A long history, for benchmarks.

use super::World;

impl World {
    /// Copies the only job, one every 25 seconds up to now, over 5 projects and 2 workers. A tenth wait for the user.
    #[allow(dead_code, reason = "only benchmarks use it")]
    pub fn copy_job(&self, id: &str, count: usize) {
        let copies = format!(
        "BEGIN; CREATE TEMP TABLE copies AS WITH RECURSIVE places (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM places WHERE n < {count}),
             times AS (SELECT n, unixepoch() - ({count} - n) * 25 AS at FROM places)
             SELECT n, at, strftime('%Y%m%d-%H%M%S-0000', at, 'unixepoch') AS id, iif(n % 10, 'done', 'needs_user') AS status FROM times;
         INSERT INTO jobs (id, folder, status, record) SELECT copies.id, folder || n % 5, copies.status,
             json_set(record, '$.id', copies.id, '$.status', copies.status) FROM copies, jobs WHERE number = 1;
         INSERT INTO calls (job, role, attempt, worker, started_at, input, cached, output, cost_usd, counted_usd, estimated)
             SELECT id, role, 1, iif(n % 2, worker, 'lab:big'), at, input, cached, output, cost_usd, counted_usd, 0 FROM copies, calls WHERE number <= 2;
         INSERT INTO steps (job, role, attempt, seconds, event) SELECT id, role, attempt, seconds, event FROM copies, steps WHERE job = '{id}';
         INSERT INTO outcomes (job, attempt, worker, after, kind, difficulty, proof, grade, cost_usd, seconds)
             SELECT id, 1, worker, after, kind, difficulty, proof, grade, cost_usd, seconds FROM copies, outcomes WHERE number = 1; COMMIT"
    );
        rusqlite::Connection::open(self.data.join("ledger.db")).unwrap().execute_batch(&copies).unwrap();
    }
}
