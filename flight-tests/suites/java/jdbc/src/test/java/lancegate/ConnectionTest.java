package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Properties;
import org.junit.jupiter.api.Test;

/** Credentials, TLS and session settings. */
class ConnectionTest extends JdbcCase {
  private static Connection secure(String... keysAndValues) throws SQLException {
    Properties properties = new Properties();
    properties.put("tlsRootCerts", Servers.CA_FILE);
    for (int i = 0; i < keysAndValues.length; i += 2) {
      properties.put(keysAndValues[i], keysAndValues[i + 1]);
    }
    return DriverManager.getConnection("jdbc:arrow-flight-sql://" + Servers.SECURE, properties);
  }

  private static void assertIsAda(Connection ada) throws SQLException {
    assertEquals(List.of("oak"), query(ada, "SELECT name FROM items WHERE id = ?", 1));
    assertEquals(List.of("items"), rows(ada.getMetaData().getTables("lance", "default", "%", null), "TABLE_NAME"));
    assertFails("ERR_TABLE_NOT_FOUND", () -> query(ada, "SELECT * FROM numbers"));
    assertFails("ERR_PERMISSION_DENIED", () -> ada.createStatement().executeUpdate("DELETE FROM items"));
  }

  @Test
  void passwordOverTls() throws SQLException {
    try (Connection ada = secure("user", "ada", "password", Servers.PASSWORD)) {
      assertIsAda(ada);
    }
  }

  @Test
  void tokenOverTls() throws SQLException {
    try (Connection ada = secure("token", Servers.TOKEN)) {
      assertIsAda(ada);
    }
  }

  @Test
  void settingsKeepTheCallerWhoSheIs() throws SQLException {
    try (Connection ada = secure("user", "ada", "password", Servers.PASSWORD)) {
      ada.createStatement().execute("SET time_zone = 'Asia/Tokyo'");
      assertTrue(query(ada, "SHOW VARIABLES").contains("time_zone|Asia/Tokyo"));
      assertIsAda(ada);
    }
  }

  @Test
  void badOrMissingCredentialsAreRefused() {
    assertFails("ERR_UNAUTHENTICATED", () -> secure("user", "ada", "password", "wrong"));
    assertFails("ERR_UNAUTHENTICATED", () -> query(secure("token", "wrong"), "SELECT 1"));
    assertFails("ERR_UNAUTHENTICATED", () -> query(secure(), "SELECT 1"));
  }

  @Test
  void anUnknownCertificateIsRefused() {
    String url = "jdbc:arrow-flight-sql://" + Servers.SECURE;
    Exception error = assertThrows(Exception.class, () -> DriverManager.getConnection(url, "ada", Servers.PASSWORD));
    assertEquals("UNAVAILABLE", status(error).code().name());
  }

  /** Tools fill in a user name whether or not one is needed. */
  @Test
  void anOpenServerTakesAnyCredentials() throws SQLException {
    for (String credentials : List.of("&user=someone&password=anything", "&user=&password=", "&token=anything")) {
      try (Connection other = connect(credentials)) {
        assertEquals(List.of("4"), query(other, "SELECT count(*) FROM items"), credentials);
      }
    }
  }

  @Test
  void catalogProperty() throws SQLException {
    Connection other = connect("&catalog=archive");
    assertEquals(List.of("elm"), query(other, "SELECT name FROM items"));
    assertEquals(List.of("4"), query(other, "SELECT count(*) FROM lance.default.items"));
    other.createStatement().execute("USE lance.sales");
    assertEquals(List.of("7"), query(other, "SELECT id FROM orders"));
    try {
      other.close();
    } catch (SQLException error) {
      // Driver 18.3 closes the session twice, the second time on the channel that it has just shut.
      assertEquals("Channel shutdown invoked", error.getMessage());
    }
  }

  @Test
  void anUnknownCatalogFailsTheConnection() {
    Exception error = assertThrows(Exception.class, () -> query(connect("&catalog=nowhere"), "SELECT * FROM items"));
    assertTrue(error.getMessage().matches("(?s).*(catalog|nowhere).*"), error.getMessage());
  }

  @Test
  void otherPropertiesAreSettings() throws SQLException {
    try (Connection other = connect("&schema=sales&time-zone=Asia/Tokyo")) {
      assertEquals(List.of("7"), query(other, "SELECT id FROM orders"));
      assertTrue(query(other, "SHOW VARIABLES").contains("time_zone|Asia/Tokyo"));
    }
  }

  @Test
  void useHoldsForItsConnectionOnly() throws SQLException {
    connection.createStatement().execute("USE sales");
    assertEquals(List.of("7"), query("SELECT id FROM orders"));
    try (Connection other = connect("")) {
      assertFails("ERR_TABLE_NOT_FOUND", () -> query(other, "SELECT id FROM orders"));
    }
  }
}
