package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Queries, updates, batches and searches. */
class StatementTest extends JdbcCase {
  @Test
  void executeTellsQueriesFromUpdates() throws SQLException {
    String table = createTable("id BIGINT");
    try (Statement statement = connection.createStatement()) {
      assertFalse(statement.execute("INSERT INTO " + table + " VALUES (1), (2)"));
      assertEquals(2, statement.getUpdateCount());
      assertTrue(statement.execute("SELECT id FROM " + table + " ORDER BY id"));
      assertEquals(List.of("1", "2"), rows(statement.getResultSet()));
    }
  }

  @Test
  void updatesReturnTheirCounts() throws SQLException {
    String table = createTable("id BIGINT, name VARCHAR");
    assertEquals(4, update("INSERT INTO " + table + " SELECT id, name FROM items"));
    assertEquals(2, update("UPDATE " + table + " SET name = 'x' WHERE id > 2"));
    assertEquals(1, update("DELETE FROM " + table + " WHERE id = 1"));
    assertEquals(0, update("DELETE FROM " + table + " WHERE id = 1"));
    assertEquals(List.of("2|ash", "3|x", "4|x"), query("SELECT * FROM " + table + " ORDER BY id"));
    update("DROP TABLE " + table);
    assertFails("ERR_TABLE_NOT_FOUND", () -> query("SELECT * FROM " + table));
  }

  @Test
  void aPreparedInsertRunsOncePerExecution() throws SQLException {
    String table = createTable("id BIGINT");
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO " + table + " VALUES (?)")) {
      for (long id = 1; id <= 2; id++) {
        insert.setLong(1, id);
        assertEquals(1, insert.executeUpdate());
      }
      insert.setLong(1, 3);
      insert.execute();
    }
    assertEquals(List.of("1", "2", "3"), query("SELECT id FROM " + table + " ORDER BY id"));
  }

  @Test
  void aBatchOfInsertsIsOneCommit() throws SQLException {
    String table = createTable("id BIGINT, name VARCHAR");
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO " + table + " VALUES (?, ?)")) {
      for (int id = 0; id < 1000; id++) {
        insert.setInt(1, id);
        insert.setString(2, id % 10 == 0 ? null : "n" + id);
        insert.addBatch();
      }
      assertEquals(1000, Arrays.stream(insert.executeBatch()).sum());
    }
    assertEquals(List.of("1000|900|499500"), query("SELECT count(*), count(name), sum(id) FROM " + table));
    assertEquals(List.of("2"), query("SELECT max(version) FROM lance_versions('" + table + "')"));
  }

  @Test
  void aBatchOfUpdatesRunsInOrder() throws SQLException {
    String table = createTable("id BIGINT, v BIGINT");
    update("INSERT INTO " + table + " VALUES (1, 0), (2, 0)");
    try (PreparedStatement set = connection.prepareStatement("UPDATE " + table + " SET v = ? WHERE id = ?")) {
      for (int[] pair : new int[][] {{10, 1}, {20, 2}, {11, 1}, {90, 9}}) {
        set.setInt(1, pair[0]);
        set.setInt(2, pair[1]);
        set.addBatch();
      }
      assertEquals(3, Arrays.stream(set.executeBatch()).sum());
    }
    assertEquals(List.of("1|11", "2|20"), query("SELECT * FROM " + table + " ORDER BY id"));
  }

  @Test
  void aPreparedQuerySeesNewParametersAndNewCommits() throws SQLException {
    String table = createTable("id BIGINT");
    try (PreparedStatement count = connection.prepareStatement("SELECT count(*) FROM " + table + " WHERE id > ?")) {
      count.setLong(1, 0);
      assertEquals(List.of("0"), rows(count.executeQuery()));
      update("INSERT INTO " + table + " VALUES (1), (2)");
      assertEquals(List.of("2"), rows(count.executeQuery()));
      count.setLong(1, 1);
      assertEquals(List.of("1"), rows(count.executeQuery()));
    }
  }

  /** The driver interleaves endpoints, so order survives only in one. */
  @Test
  void orderHoldsAcrossBatches() throws SQLException {
    String sql = "SELECT a.n * 1000 + b.n AS v FROM numbers a, numbers b WHERE a.n < 30 ORDER BY v";
    long next = 0;
    try (ResultSet result = connection.createStatement().executeQuery(sql)) {
      while (result.next()) {
        assertEquals(next++, result.getLong(1));
      }
    }
    assertEquals(30_000, next);
  }

  @Test
  void anEmptyResultKeepsItsColumns() throws SQLException {
    try (ResultSet result = connection.createStatement().executeQuery("SELECT id, name AS tree FROM items WHERE id < 0")) {
      assertEquals("tree", result.getMetaData().getColumnLabel(2));
      assertFalse(result.next());
    }
  }

  @Test
  void statementsThatReportAreQueries() throws SQLException {
    String table = createTable("id BIGINT");
    List<String> statements =
        List.of(
            "SHOW CATALOGS", "SHOW TABLES", "DESCRIBE items", "EXPLAIN SELECT * FROM items", "SHOW INDEX FROM items",
            "OPTIMIZE TABLE " + table, "VACUUM " + table + " DRY RUN");
    for (String sql : statements) {
      try (Statement statement = connection.createStatement()) {
        assertTrue(statement.execute(sql), sql);
        assertNotNull(statement.getResultSet(), sql);
        assertFalse(rows(statement.getResultSet()).isEmpty(), sql);
      }
    }
  }

  @Test
  void vectorSearchWithParameters() throws SQLException {
    String sql =
        "SELECT id, _distance FROM vector_search(table => 'items', column => 'vec', query_vector => ?, top_k => ?,"
            + " filter => ?) ORDER BY _distance";
    assertEquals(List.of("3|0.0", "4|1.0"), query(sql, "[3, 0]", 2, "id <> 2"));
  }

  @Test
  void textAndHybridSearchWithParameters() throws SQLException {
    String text = "SELECT id FROM full_text_search(\"table\"=\"items\", \"column\"=\"name\", \"query\"=?)";
    assertEquals(List.of("2"), query(text, "ash"));
    String hybrid =
        "SELECT id FROM hybrid_search(table => 'items', vector_column => 'vec', query_vector => ?,"
            + " text_column => 'name', query => ?, top_k => 1)";
    assertEquals(List.of("3"), query(hybrid, "[3, 0]", "yew"));
  }

  @Test
  void selectorsTakeParameters() throws SQLException {
    assertEquals(List.of("2"), query("SELECT count(*) FROM items FOR VERSION AS OF ?", 1L));
    String changes = "SELECT id, _change_type FROM items@incr(\"startVersion\"=?, \"endVersion\"=?) ORDER BY id";
    assertEquals(List.of("3|insert", "4|insert"), query(changes, 1L, 2L));
  }
}
