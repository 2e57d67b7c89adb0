package lancegate;

import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.arrow.adbc.core.AdbcConnection;
import org.apache.arrow.adbc.core.AdbcException;
import org.apache.arrow.adbc.core.AdbcStatement;
import org.apache.arrow.adbc.core.ErrorDetail;
import org.apache.arrow.adbc.driver.flightsql.FlightSqlDriver;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.ipc.ArrowReader;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;

/** A connection for each test, and results as lists of text. */
abstract class AdbcCase {
  static final BufferAllocator ALLOCATOR = new RootAllocator();
  AdbcConnection connection;

  @BeforeEach
  void open() throws AdbcException {
    connection = connect(Map.of());
  }

  @AfterEach
  void close() throws Exception {
    connection.close();
  }

  static AdbcConnection connect(Map<String, Object> options) throws AdbcException {
    Map<String, Object> all = new HashMap<>(options);
    all.putIfAbsent("uri", "grpc+tcp://" + Servers.OPEN);
    return new FlightSqlDriver(ALLOCATOR).open(all).connect();
  }

  /** Each row as its values joined by "|". */
  static List<String> rows(ArrowReader reader) throws IOException {
    List<String> rows = new ArrayList<>();
    VectorSchemaRoot batch = reader.getVectorSchemaRoot();
    while (reader.loadNextBatch()) {
      for (int i = 0; i < batch.getRowCount(); i++) {
        int row = i;
        rows.add(
            batch.getFieldVectors().stream()
                .map(column -> String.valueOf(column.getObject(row)))
                .collect(Collectors.joining("|")));
      }
    }
    return rows;
  }

  static List<String> query(AdbcConnection connection, String sql) throws Exception {
    try (AdbcStatement statement = connection.createStatement()) {
      statement.setSqlQuery(sql);
      try (AdbcStatement.QueryResult result = statement.executeQuery()) {
        return rows(result.getReader());
      }
    }
  }

  List<String> query(String sql) throws Exception {
    return query(connection, sql);
  }

  long update(String sql) throws Exception {
    try (AdbcStatement statement = connection.createStatement()) {
      statement.setSqlQuery(sql);
      return statement.executeUpdate().getAffectedRows();
    }
  }

  static Map<String, Object> trailers(Executable call) {
    Map<String, Object> trailers = new HashMap<>();
    for (ErrorDetail detail : assertThrows(AdbcException.class, call).getDetails()) {
      trailers.put(detail.getKey(), detail.getValue());
    }
    return trailers;
  }
}
