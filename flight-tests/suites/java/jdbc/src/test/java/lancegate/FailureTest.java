package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.arrow.driver.jdbc.shaded.org.apache.arrow.flight.CallStatus;
import org.junit.jupiter.api.Test;

/** Error codes, retries, and the ways to stop a statement. */
class FailureTest extends JdbcCase {
  private static final String WINDOW = "SELECT id FROM items@incr(\"endTimestamp\"=?) ORDER BY id";

  /** Waits, for as long as the test may take, until that many statements hold the marker. */
  private List<String> awaitRunning(String marker, int count) throws Exception {
    while (true) {
      List<String> all = rows(connection.createStatement().executeQuery("SHOW PROCESSLIST"), "query_id", "statement");
      List<String> found = all.stream().filter(row -> row.contains(marker)).toList();
      if (found.size() == count) {
        return found;
      }
      Thread.sleep(20);
    }
  }

  @Test
  void errorsHaveAStatusACodeAndAName() {
    CallStatus missing = assertFails("ERR_TABLE_NOT_FOUND", () -> query("SELECT * FROM itmes"));
    assertEquals("NOT_FOUND", missing.code().name());
    assertEquals("1105", missing.metadata().get("doris-error-code"));
    assertTrue(missing.description().contains("items"), missing.description());
    assertFails("ERR_SYNTAX", () -> query("SELEC 1"));
    assertFails("ERR_INVALID_ARGUMENT", () -> query("SELECT 1 / (n - 999) FROM numbers"));
  }

  @Test
  void aFutureWindowIsRetryable() {
    CallStatus status = assertFails("ERR_INCR_WINDOW_NOT_READY", () -> query(WINDOW, "2200-01-01"));
    assertEquals("UNAVAILABLE", status.code().name());
    assertEquals("5100", status.metadata().get("doris-error-code"));
  }

  @Test
  void retryingAWindowEndsInItsRows() throws InterruptedException {
    String end = Instant.ofEpochMilli(System.currentTimeMillis() + 700).toString();
    List<String> ids = null;
    while (ids == null) {
      try {
        ids = query(WINDOW, end);
      } catch (SQLException | RuntimeException error) {
        assertEquals("5100", status(error).metadata().get("doris-error-code"), error::toString);
        Thread.sleep(Long.parseLong(status(error).metadata().get("retry-after-ms")));
      }
    }
    assertEquals(List.of("1", "2", "3", "4"), ids);
  }

  @Test
  void cancelStopsTheStatement() throws Exception {
    try (Connection other = connect("");
        Statement statement = other.createStatement()) {
      ResultSet result = statement.executeQuery("SELECT a.n + b.n + c.n + d.n AS cancelled FROM " + Servers.ENDLESS);
      assertTrue(result.next());
      awaitRunning("cancelled", 1);
      statement.cancel();
      awaitRunning("cancelled", 0);
      assertEquals(List.of("1"), query(other, "SELECT 1"));
    }
  }

  @Test
  void killQueryFailsTheStatement() throws Exception {
    try (Connection other = connect("")) {
      String sql = "SELECT max(a.n + b.n + c.n + d.n) AS killed FROM " + Servers.ENDLESS;
      var victim = CompletableFuture.runAsync(() -> assertFails("ERR_CANCELLED", () -> query(other, sql)));
      // Preparing and planning are short calls, which may end before they can be killed.
      while (!victim.isDone()) {
        for (String row : rows(connection.createStatement().executeQuery("SHOW PROCESSLIST"), "query_id", "statement")) {
          if (row.contains("killed")) {
            kill(row.split("\\|")[0]);
          }
        }
        Thread.sleep(50);
      }
      victim.get();
    }
  }

  private void kill(String id) {
    try {
      update("KILL QUERY '" + id + "'");
    } catch (SQLException | RuntimeException error) {
      assertEquals("NOT_FOUND", status(error).code().name());
    }
  }

  @Test
  void theQueryTimeoutSettingStopsTheStatement() throws Exception {
    try (Connection other = connect("&query-timeout=0.3")) {
      String sql = "SELECT max(a.n + b.n + c.n + d.n) AS late FROM " + Servers.ENDLESS;
      assertFails("ERR_TIMEOUT", () -> query(other, sql));
    }
    awaitRunning("late", 0);
  }
}
