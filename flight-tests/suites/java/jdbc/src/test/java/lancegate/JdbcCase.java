package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import org.apache.arrow.driver.jdbc.shaded.org.apache.arrow.flight.CallStatus;
import org.apache.arrow.driver.jdbc.shaded.org.apache.arrow.flight.FlightRuntimeException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;

/** A connection for each test, and results as lists of text. */
abstract class JdbcCase {
  Connection connection;

  @BeforeEach
  void open() throws SQLException {
    connection = connect("");
  }

  @AfterEach
  void close() throws SQLException {
    connection.close();
  }

  static Connection connect(String properties) throws SQLException {
    return DriverManager.getConnection(
        "jdbc:arrow-flight-sql://" + Servers.OPEN + "?useEncryption=false" + properties);
  }

  /** Each row as its values joined by "|"; only those of the named columns, if any are named. */
  static List<String> rows(ResultSet result, String... columns) throws SQLException {
    try (result) {
      List<String> rows = new ArrayList<>();
      int width = columns.length > 0 ? columns.length : result.getMetaData().getColumnCount();
      while (result.next()) {
        List<String> cells = new ArrayList<>();
        for (int i = 0; i < width; i++) {
          cells.add(columns.length > 0 ? result.getString(columns[i]) : result.getString(i + 1));
        }
        rows.add(String.join("|", cells));
      }
      return rows;
    }
  }

  static List<String> query(Connection connection, String sql, Object... parameters) throws SQLException {
    try (PreparedStatement statement = connection.prepareStatement(sql)) {
      for (int i = 0; i < parameters.length; i++) {
        statement.setObject(i + 1, parameters[i]);
      }
      return rows(statement.executeQuery());
    }
  }

  List<String> query(String sql, Object... parameters) throws SQLException {
    return query(connection, sql, parameters);
  }

  int update(String sql) throws SQLException {
    try (Statement statement = connection.createStatement()) {
      return statement.executeUpdate(sql);
    }
  }

  String createTable(String columns) throws SQLException {
    String table = Servers.newName();
    update("CREATE TABLE " + table + " (" + columns + ")");
    return table;
  }

  /** The driver throws the Flight exception itself from some calls, and wraps it in others. */
  static CallStatus status(Throwable error) {
    for (Throwable cause = error; cause != null; cause = cause.getCause()) {
      if (cause instanceof FlightRuntimeException flight) {
        return flight.status();
      }
    }
    throw new AssertionError("not an error from the server", error);
  }

  static CallStatus assertFails(String name, Executable call) {
    CallStatus status = status(assertThrows(Exception.class, call));
    assertTrue(status.description().startsWith(name + ":"), status.description());
    assertEquals(name, status.metadata().get("doris-error-name"));
    return status;
  }
}
