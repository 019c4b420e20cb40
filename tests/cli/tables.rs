//! The data specialist: tables as people save them, queries, and figures.

use serde_json::{Value, json};

use crate::support::*;

const CLEAN: &str = "date,region,amount\n2024-01-05,North,1200.5\n2024-02-13,South,80.25\n2024-02-01,North,-10\n";
const ALL: &str = "SELECT region, sum(amount), min(date), count(*) FROM sales GROUP BY 1";
const EXPECTED: &str =
    "region | sum(amount) | min(date) | count(*)\nNorth | 1190.5 | 2024-01-05 | 2\nSouth | 80.25 | 2024-02-13 | 1";

fn question(file: &str) -> Value {
    json!({"goal": "What did we sell?", "kind": "data", "files": [file]})
}

/// What the model gets back for a query.
fn result(world: &World, file: &str, query: &str) -> String {
    world.server.play([sql(query), say("See the table.")]);
    world.piped(&["run", "-", "--retries", "0"], question(file));
    world.server.requests().last().unwrap().last().to_owned()
}

#[test]
fn a_table_gives_the_same_answer_however_it_was_saved() {
    let world = World::bare(&[]);
    let german = "\u{feff}Umsatz, 2024;;\r\n;;\r\nDate;Region;Amount\r\n05.01.2024;North;1.200,50 €\r\n;;\r\n13.02.2024;South;80,25 €\r\n\
                  01.02.2024;North;-10,00 €\r\nSumme;;1.270,75 €\r\n;;\r\nQuelle: Kasse;;\r\n";
    let american = "Exported:,3/1/2024\n\n date , region , amount ,\n1/5/2024,North,\"$1,200.50\",\n2/13/24,South,$80.25,\n2/1/2024, North ,($10.00),\n";
    let tabs = "sep=\t\ndate\tregion\tamount\n5 Jan 2024\tNorth\t1 200.5\n13-Feb-24\tSouth\t80.25\ndate\tregion\tamount\n2024年2月1日\tNorth\t−10";
    let utf16: Vec<u8> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rows = json!([
        {"date": "2024-01-05", "region": "North", "amount": 1200.5},
        {"region": "South", "amount": "80.25", "date": "2024-02-13"},
        {"date": "2024-02-01", "region": "North", "amount": -10, "tags": ["x"]},
    ]);
    let lines = Vec::from_iter(rows.as_array().unwrap().iter().map(Value::to_string)).join("\n");
    let saved: [(&str, Vec<u8>); 8] = [
        ("sales.csv", CLEAN.into()),
        ("de/Sales.CSV", german.into()),
        ("us/sales.csv", american.into()),
        ("sales.tsv", tabs.into()),
        ("wide/sales.tsv", utf16),
        ("sales.json", rows.to_string().into()),
        ("api/sales.json", json!({"page": 1, "items": rows}).to_string().into()),
        ("sales.jsonl", lines.into()),
    ];
    for (file, bytes) in saved {
        world.put(file, bytes);
        assert_eq!(result(&world, file, ALL).replacen("Region", "region", 1), EXPECTED, "{file}");
    }
    world
        .card(question("de/Sales.CSV"), [say("Nothing.")])
        .says("the total in line 8 is left out")
        .says("`Quelle: Kasse`, is left out");
}

#[test]
fn workbooks_and_databases_are_tables_too_and_stay_as_they_are() {
    let world = World::new(&[]);
    let mut book = rust_xlsxwriter::Workbook::new();
    let (sheet, as_date) =
        (book.add_worksheet().set_name("Q1").unwrap(), rust_xlsxwriter::Format::new().set_num_format("d/m/yy"));
    sheet.write(0, 1, "Sales").unwrap().write_row(2, 1, ["date", "region", "amount"]).unwrap();
    for (row, (day, region, amount)) in
        (3..).zip([(45296, "North", 1200.5), (45335, "South", 80.25), (45323, "North", -10.0)])
    {
        sheet
            .write_with_format(row, 1, day, &as_date)
            .unwrap()
            .write(row, 2, region)
            .unwrap()
            .write(row, 3, amount)
            .unwrap();
    }
    book.add_worksheet().set_name("Staff").unwrap().write_column(0, 0, ["name", "Ann"]).unwrap();
    book.save(world.project.join("sales.xlsx")).unwrap();
    // Its rows are still in the log of a connection that is open.
    let database = rusqlite::Connection::open(world.project.join("my shop.db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE orders (n INT); CREATE TABLE b (x); INSERT INTO orders VALUES (4), (5)").unwrap();
    let before = world.sh("sha256sum *");

    assert_eq!(result(&world, "sales.xlsx", ALL), EXPECTED);
    assert_eq!(result(&world, "sales.xlsx", "SELECT * FROM sales_Staff"), "name\nAnn");
    assert_eq!(
        result(&world, "my shop.db", "SELECT sum(n) AS n FROM orders UNION SELECT count(*) FROM my_shop_orders"),
        "n\n2\n9"
    );
    for query in
        ["DELETE FROM my_shop_orders", "ATTACH 'my shop.db' AS x", "VACUUM INTO 'copy.db'", "PRAGMA user_version = 3"]
    {
        assert_has(&result(&world, "my shop.db", query), "can only be read");
    }
    assert_has(&result(&world, "my shop.db", "SELECT sum(\"m\") FROM orders"), "no such column");
    let code = "import os\nprint(db.execute('select sum(n) from orders').fetchone()[0])\nprint(os.listdir(), len(open('my shop.db', 'rb').read()) > 0)\nopen('new.txt', 'w')";
    let ran = world.card(question("my shop.db"), [call("python", json!({"code": code})), say("It is 9.")]).is("done");
    assert_eq!(world.server.requests().pop().unwrap().last(), "9\n['my shop.db'] True");
    assert_eq!((world.sh("sha256sum *"), &ran.json["files"]), (before, &json!([])));
}

#[test]
fn an_ambiguous_column_stops_only_a_query_that_needs_it_until_the_user_says() {
    let world = World::bare(&[("t.csv", "day;weight;n\n01/02/2024;1,234;1\n03/04/2024;2,345;2\n")]);
    assert_eq!(result(&world, "t.csv", "SELECT sum(n) AS n FROM t"), "n\n3");
    world
        .card(question("t.csv"), [sql("SELECT sum(weight) FROM t")])
        .is("needs_user")
        .says("`1,234` in line 2 can be read in two ways");
    world.resume(&["decimal comma"], [sql("SELECT sum(weight), max(day) FROM t")]).is("needs_user").says("day first");
    world
        .resume(&["Month first."], [sql("SELECT sum(weight), max(day) FROM t"), say("3.579 by 2024-03-04")])
        .is("done");
}

#[test]
fn codes_stay_text_and_gaps_are_no_zeros() {
    let world = World::bare(&[
        ("t.csv", "zip,score,note\n01234,4,\"a\nb\"\n10115,N/A,\n20095,6,x\n"),
        ("one.csv", "price\n1,5\n2,25\n"),
        ("bare.csv", "a,1.5\nb,2\n"),
    ]);
    assert_has(&result(&world, "t.csv", "SELECT min(zip), avg(score), count(note) FROM t"), "01234 | 5 | 2");
    assert_has(&result(&world, "one.csv", "SELECT sum(price) FROM one"), "\n3.75");
    assert_has(&result(&world, "bare.csv", "SELECT sum(column2) FROM bare"), "\n3.5");
}

#[test]
fn a_broken_table_is_named_with_its_cause_before_a_model_is_called() {
    let world = World::bare(&[
        ("open.csv", "a,b\n1,\"x\n2,y\n"),
        ("ragged.csv", "a,b\n1,2\n3,4\n5,6\n7,8,9\n"),
        ("empty.csv", ""),
        ("x.xlsx", "no"),
        ("x.db", "nothing of the kind"),
        ("x.json", "[1,"),
    ]);
    world.put("latin.csv", b"a,b\nK\xf6ln,1\n");
    let causes = [
        ("open.csv", "quote in line 2"),
        ("ragged.csv", "3 cells in line 5"),
        ("latin.csv", "not UTF-8 in line 2"),
        ("empty.csv", "holds no table"),
        ("x.xlsx", "cannot be read as a workbook"),
        ("x.db", "cannot be read as an SQLite database"),
        ("x.json", "is not JSON"),
        ("gone.csv", "there is no file gone.csv"),
        ("../outside.csv", "outside the project"),
    ];
    for (file, cause) in causes {
        world.card(question(file), []).is("error").says(cause);
    }
    assert!(world.server.requests().is_empty());
}

#[test]
fn a_runaway_query_is_stopped_and_a_long_result_is_cut() {
    let world = World::bare(&[("sales.csv", CLEAN)]);
    let endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n)";
    assert_has(&result(&world, "sales.csv", &format!("{endless} SELECT max(x) FROM n")), "stopped after 10 seconds");
    assert!(
        result(&world, "sales.csv", &format!("{endless} SELECT x FROM n"))
            .ends_with("200\n[There are more rows. Aggregate them, or add a LIMIT.]")
    );
    assert_has(&result(&world, "sales.csv", "SELECT randomblob(1000000000)"), "too big");
}

#[test]
fn a_million_rows_add_up() {
    let world = World::bare(&[]);
    world.put("big.csv", (1..=1_000_000).fold("n\n".to_owned(), |text, n| text + &n.to_string() + "\n"));
    world.put("late.csv", format!("n;m\n{}0,5;x\n", "1;y\n".repeat(9000)));
    assert_has(&result(&world, "late.csv", "SELECT count(*), sum(n) FROM late"), "9001 | 9000.5");
    assert_has(&result(&world, "big.csv", "SELECT count(*), sum(n) FROM big"), "1000000 | 500000500000");
}

#[test]
fn an_invented_figure_goes_back_and_is_never_delivered() {
    let world = World::bare(&[("sales.csv", CLEAN)]);
    let total = || sql("SELECT sum(amount) FROM sales");
    let ran =
        world.card(question("sales.csv"), [total(), say("It is 1,300."), say("It is about 1,271.")]).graded("none");
    assert_eq!((ran.workers().len(), &ran.json["summary"]), (2, &json!("It is about 1,271.")));
    assert_has(&world.told(2), "come from no tool's result: 1,300");
    assert_eq!(world.server.requests()[0].tools(), ["sql", "python"]);

    let typed = [
        sql("SELECT 999 AS total"),
        say("999"),
        call("python", json!({"code": "print(998)"})),
        say("998"),
        say("1200.5"),
    ];
    world.card(question("sales.csv"), typed).is("failed");
}

#[test]
fn totals_are_left_out_only_where_they_add_up() {
    let world = World::bare(&[]);
    let tables = [
        ("k,amount\na,10\nb,20\nTotal 2024,30\n", 30),
        ("k,amount\na,10\nb,20\n,30\n", 30),
        ("k,amount\nTotal,30\na,10\nb,20\n", 30),
        ("k,amount\nN,10\nN,20\nN Total,30\nS,10\nS Total,10\nGrand Total,40\n", 40),
        ("k,year,amount\nShell,2024,10\nTotal,2024,20\nBP,2024,5\n", 35),
        ("Account,12345\nPeriod,March\n\nk,amount\na,$ 10\nb,$ -\nc,#DIV/0!\nd,$ 5\n", 15),
        ("# of orders,amount\n1,7\n", 7),
    ];
    for (text, sum) in tables {
        world.put("t.csv", text);
        assert_eq!(result(&world, "t.csv", "SELECT sum(amount) AS s FROM t"), format!("s\n{sum}"), "{text}");
    }
}

#[test]
fn what_is_no_number_is_never_summed_as_one() {
    let world = World::bare(&[
        ("kg.csv", "amount;k\n1,200 kg;a\n950 kg;b\n"),
        ("odd.csv", "amount\n1\n2\n12 pcs\n"),
        ("semi.csv", "k;amount\na;1,250\nb;2\n"),
    ]);
    assert_has(&result(&world, "kg.csv", "SELECT sum(amount) FROM kg"), "holds text such as '1,200 kg'");
    world.card(question("odd.csv"), [sql("SELECT max(amount) FROM odd")]).is("needs_user").says("`12 pcs` in line 4");
    let card = json!({"goal": "Sum it to two decimal points", "kind": "data", "files": ["semi.csv"]});
    world.card(card, [sql("SELECT sum(amount) FROM semi")]).is("needs_user");
    world.put("typed.json", r#"[{"amount": 1.125, "p": "1,50"}, {"amount": 2.375, "p": "2,50"}]"#);
    assert_has(&result(&world, "typed.json", "SELECT sum(amount), sum(p) FROM typed"), "3.5 | 4");
}
