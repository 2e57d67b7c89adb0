package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.FileInputStream;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.arrow.adbc.core.AdbcConnection;
import org.apache.arrow.adbc.core.AdbcException;
import org.apache.arrow.adbc.core.AdbcStatement;
import org.apache.arrow.adbc.core.AdbcStatusCode;
import org.apache.arrow.adbc.driver.flightsql.FlightSqlConnectionProperties;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.util.Text;
import org.junit.jupiter.api.Test;

/** Connecting, reading and failing. */
class AdbcQueryTest extends AdbcCase {
  private static final String HEADER = FlightSqlConnectionProperties.RPC_CALL_HEADER_PREFIX;

  private static AdbcConnection secure(Map<String, Object> credentials) throws AdbcException, IOException {
    Map<String, Object> options = new HashMap<>(credentials);
    options.put("uri", "grpc+tls://" + Servers.SECURE);
    FlightSqlConnectionProperties.TLS_ROOT_CERTS.set(options, new FileInputStream(Servers.CA_FILE));
    return connect(options);
  }

  @Test
  void passwordOverTls() throws Exception {
    try (AdbcConnection ada = secure(Map.of("username", "ada", "password", Servers.PASSWORD))) {
      assertEquals(List.of("4"), query(ada, "SELECT count(*) FROM items"));
    }
  }

  @Test
  void tokenOverTls() throws Exception {
    try (AdbcConnection ada = secure(Map.of(HEADER + "authorization", "Bearer " + Servers.TOKEN))) {
      assertEquals(List.of("4"), query(ada, "SELECT count(*) FROM items"));
    }
  }

  @Test
  void aWrongPasswordIsRefused() {
    Exception error = assertThrows(Exception.class, () -> secure(Map.of("username", "ada", "password", "wrong")));
    assertTrue(String.valueOf(error.getCause()).concat(error.toString()).contains("UNAUTHENTICATED"), error::toString);
  }

  @Test
  void settingsTravelAsHeadersOrCookies() throws Exception {
    try (AdbcConnection other = connect(Map.of(HEADER + "catalog", "archive"))) {
      assertEquals(List.of("elm"), query(other, "SELECT name FROM items"));
    }
    try (AdbcConnection other = connect(Map.of(FlightSqlConnectionProperties.WITH_COOKIE_MIDDLEWARE.getKey(), true))) {
      query(other, "USE sales");
      assertEquals(List.of("7"), query(other, "SELECT id FROM orders"));
    }
  }

  @Test
  void anEmptyResultHasAnEndpoint() throws Exception {
    assertEquals(List.of(), query("SELECT * FROM items WHERE false"));
  }

  @Test
  void everyTypeArrives() throws Exception {
    assertEquals(2, query("SELECT * FROM types").size());
    assertEquals(
        List.of("18446744073709551615|1.5|red|[0.5,2.0]"), query("SELECT u64, f16, label, vec16 FROM types WHERE id = 1"));
  }

  @Test
  void aHeaderAsksForTheStoredTypes() throws Exception {
    try (AdbcConnection other = connect(Map.of(HEADER + "arrow-types", "native"));
        AdbcStatement statement = other.createStatement()) {
      statement.setSqlQuery("SELECT u64, f16 FROM types");
      assertEquals("Schema<u64: Int(64, false), f16: FloatingPoint(HALF)>", statement.executeSchema().toString());
    }
  }

  @Test
  void searchWithParametersBoundTwice() throws Exception {
    try (AdbcStatement statement = connection.createStatement();
        VarCharVector vector = new VarCharVector("vector", ALLOCATOR);
        BigIntVector count = new BigIntVector("count", ALLOCATOR)) {
      statement.setSqlQuery("SELECT id FROM vector_search(table => 'items', query_vector => ?, top_k => ?)");
      statement.prepare();
      assertEquals(2, statement.getParameterSchema().getFields().size());
      for (int id : new int[] {2, 4}) {
        vector.setSafe(0, new Text("[" + id + ", 0]"));
        count.setSafe(0, 1);
        VectorSchemaRoot parameters = VectorSchemaRoot.of(vector, count);
        parameters.setRowCount(1);
        statement.bind(parameters);
        try (AdbcStatement.QueryResult result = statement.executeQuery()) {
          assertEquals(List.of(String.valueOf(id)), rows(result.getReader()));
        }
      }
    }
  }

  @Test
  void metadata() throws Exception {
    try (ArrowReader info = connection.getInfo()) {
      // Driver 0.20 empties the server's answer before it reads it, so only its own rows arrive.
      List<String> facts = rows(info);
      assertTrue(facts.contains("100|ADBC Flight SQL Driver"), facts::toString);
    }
    var depth = AdbcConnection.GetObjectsDepth.ALL;
    try (ArrowReader objects = connection.getObjects(depth, "lance", "default", "types", null, null)) {
      String tree = String.join("\n", rows(objects));
      assertTrue(tree.contains("\"column_name\":\"vec16\""), tree);
    }
  }

  @Test
  void errorsKeepTheirTrailers() {
    AdbcException missing = assertThrows(AdbcException.class, () -> query("SELECT * FROM nowhere"));
    assertEquals(AdbcStatusCode.NOT_FOUND, missing.getStatus());
    var window = trailers(() -> query("SELECT * FROM items@incr(\"endTimestamp\"=\"2200-01-01\")"));
    assertEquals("5100", window.get("doris-error-code"));
    assertEquals("ERR_INCR_WINDOW_NOT_READY", window.get("doris-error-name"));
    assertTrue(Long.parseLong((String) window.get("retry-after-ms")) > 0);
  }
}
