package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.arrow.adbc.core.AdbcConnection;
import org.apache.arrow.adbc.core.AdbcDatabase;
import org.apache.arrow.adbc.core.AdbcStatement;
import org.apache.arrow.adbc.driver.flightsql.FlightSqlDriver;
import org.apache.arrow.flight.Action;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.Location;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.apache.arrow.vector.ipc.ArrowStreamReader;
import org.junit.jupiter.api.Test;

/** The examples of docs/clients.md. */
class DocumentedAdbcTest {
  private final String address = Servers.OPEN;
  private final BufferAllocator allocator = new RootAllocator();
  private final StringBuilder text = new StringBuilder();

  private String cells() {
    return text.toString().replaceAll("(?m)^name.*\n", "").replace('\n', ' ').replace('\t', ':').trim();
  }

  @Test
  void query() throws Exception {
    try (AdbcDatabase database = new FlightSqlDriver(allocator).open(Map.of("uri", "grpc+tcp://" + address));
        AdbcConnection connection = database.connect();
        AdbcStatement statement = connection.createStatement()) {
      statement.setSqlQuery("SELECT name FROM items WHERE id < 3 ORDER BY id");
      try (AdbcStatement.QueryResult result = statement.executeQuery()) {
        ArrowReader reader = result.getReader();
        while (reader.loadNextBatch()) {
          text.append(reader.getVectorSchemaRoot().contentToTSVString());
        }
      }
    }
    assertEquals("oak ash", cells());
  }

  @Test
  void action() throws Exception {
    String request = """
        {"table": "items", "query_vector": [1, 0], "top_k": 2, "columns": ["name"]}""";
    ByteArrayOutputStream stream = new ByteArrayOutputStream();
    try (FlightClient client = FlightClient.builder(allocator, new Location("grpc+tcp://" + address)).build()) {
      client.doAction(new Action("vector_search", request.getBytes(StandardCharsets.UTF_8)))
          .forEachRemaining(result -> stream.writeBytes(result.getBody()));
    }
    try (ArrowReader reader = new ArrowStreamReader(new ByteArrayInputStream(stream.toByteArray()), allocator)) {
      while (reader.loadNextBatch()) {
        text.append(reader.getVectorSchemaRoot().contentToTSVString());
      }
    }
    assertEquals("oak:0.0 ash:1.0", cells());
  }
}
