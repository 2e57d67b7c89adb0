package lancegate;

import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Types;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What a tool asks when it connects and browses. */
class MetadataTest extends JdbcCase {
  @Test
  void noGetterThrows() throws SQLException {
    DatabaseMetaData metadata = connection.getMetaData();
    List<Method> getters = List.of(DatabaseMetaData.class.getDeclaredMethods());
    assertTrue(getters.size() > 170);
    assertAll(getters.stream().map(getter -> () -> assertDoesNotThrow(() -> call(metadata, getter), getter.toString())));
  }

  private static void call(DatabaseMetaData metadata, Method getter) throws Throwable {
    Class<?>[] types = getter.getParameterTypes();
    Object[] arguments = new Object[types.length];
    for (int i = 0; i < types.length; i++) {
      if (types[i] == String.class) {
        arguments[i] = List.of("lance", "default", "types").get(i % 3);
      } else if (types[i] == int.class) {
        arguments[i] = intFor(getter);
      } else if (types[i] == boolean.class) {
        arguments[i] = false;
      }
    }
    try {
      if (getter.invoke(metadata, arguments) instanceof ResultSet result) {
        rows(result);
      }
    } catch (InvocationTargetException error) {
      // The driver has left a few getters unwritten. They never reach a server.
      if (!"todo: implement this method".equals(error.getCause().getMessage())) {
        throw error.getCause();
      }
    }
  }

  private static int intFor(Method getter) {
    return switch (getter.getName()) {
      case "supportsConvert" -> Types.INTEGER;
      case "supportsTransactionIsolationLevel" -> Connection.TRANSACTION_NONE;
      default -> ResultSet.TYPE_FORWARD_ONLY;
    };
  }

  @Test
  void productAndDialect() throws SQLException {
    DatabaseMetaData metadata = connection.getMetaData();
    assertEquals("lancegate", metadata.getDatabaseProductName());
    assertTrue(metadata.getDatabaseProductVersion().matches("\\d+\\.\\d+\\.\\d+.*"));
    assertEquals("\"", metadata.getIdentifierQuoteString());
    assertFalse(metadata.supportsTransactions());
    assertFalse(metadata.isReadOnly());
    assertTrue(metadata.supportsFullOuterJoins());
    assertTrue(metadata.supportsUnionAll());
    assertTrue(metadata.isCatalogAtStart());
  }

  @Test
  void catalogsSchemasAndTables() throws SQLException {
    DatabaseMetaData metadata = connection.getMetaData();
    assertEquals(List.of("archive", "lance"), rows(metadata.getCatalogs()));
    assertTrue(rows(metadata.getSchemas("lance", null)).containsAll(List.of("default|lance", "sales|lance")));
    assertTrue(rows(metadata.getTableTypes()).contains("TABLE"));
    assertEquals(
        List.of("archive|default|items", "lance|default|items"),
        rows(metadata.getTables(null, null, "it_m%", new String[] {"TABLE"}), "TABLE_CAT", "TABLE_SCHEM", "TABLE_NAME"));
  }

  /** Tools escape the names that they pass as patterns. */
  @Test
  void escapedPatterns() throws SQLException {
    DatabaseMetaData metadata = connection.getMetaData();
    String table = createTable("id BIGINT");
    String escape = metadata.getSearchStringEscape();
    assertEquals(List.of(table), rows(metadata.getTables(null, null, table.replace("_", escape + "_"), null), "TABLE_NAME"));
    assertEquals(List.of(), rows(metadata.getTables(null, null, "it" + escape + "_ms", null)));
  }

  @Test
  void columnsAgreeWithAQuery() throws SQLException {
    List<String> selected = new ArrayList<>();
    try (ResultSet result = connection.createStatement().executeQuery("SELECT * FROM types")) {
      ResultSetMetaData columns = result.getMetaData();
      for (int i = 1; i <= columns.getColumnCount(); i++) {
        selected.add(columns.getColumnName(i) + "|" + columns.getColumnType(i));
      }
    }
    ResultSet listed = connection.getMetaData().getColumns("lance", "default", "types", "%");
    assertEquals(selected, rows(listed, "COLUMN_NAME", "DATA_TYPE"));
  }

  @Test
  void decimalsHaveTheirPrecisionAndScale() throws SQLException {
    ResultSet listed = connection.getMetaData().getColumns("lance", "default", "types", "d128");
    assertEquals(List.of("38|2"), rows(listed, "COLUMN_SIZE", "DECIMAL_DIGITS"));
    try (ResultSet result = connection.createStatement().executeQuery("SELECT d128 FROM types")) {
      assertEquals(38, result.getMetaData().getPrecision(1));
      assertEquals(2, result.getMetaData().getScale(1));
    }
  }

  /** The catalog holds exotic columns, and a table whose manifest is damaged. */
  @Test
  void oneOddTableDoesNotBreakBrowsing() throws SQLException {
    List<String> columns = rows(connection.getMetaData().getColumns(null, null, "%", "%"), "TABLE_NAME", "COLUMN_NAME");
    assertTrue(columns.containsAll(List.of("items|vec", "types|vec16", "types|nothing", "orders|id")), columns::toString);
  }
}
