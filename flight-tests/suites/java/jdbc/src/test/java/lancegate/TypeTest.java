package lancegate;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.math.BigDecimal;
import java.sql.Array;
import java.sql.JDBCType;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Every type that Lance stores arrives whole. Row 1 of {@code types} has values, row 2 has NULLs. */
class TypeTest extends JdbcCase {
  private ResultSet select(String columns, int id) throws SQLException {
    ResultSet result = connection.createStatement().executeQuery("SELECT " + columns + " FROM types WHERE id = " + id);
    assertTrue(result.next());
    return result;
  }

  @ParameterizedTest
  @CsvSource({
    "i8, TINYINT, -128",
    "i16, SMALLINT, -32768",
    "i32, INTEGER, -2147483648",
    "i64, BIGINT, -9223372036854775808",
    "u8, SMALLINT, 255",
    "u16, INTEGER, 65535",
    "u32, BIGINT, 4294967295",
    "u64, DECIMAL, 18446744073709551615",
    "f16, FLOAT, 1.5",
    "f32, FLOAT, 0.10000000149011612",
    "f64, DOUBLE, 0.1",
    "d128, DECIMAL, 12345678901234567890.01",
    "d256, DECIMAL, 1234567890123456789012345678901234567890.01",
  })
  void numbers(String column, JDBCType type, BigDecimal value) throws SQLException {
    try (ResultSet result = select(column, 1)) {
      assertEquals(type, JDBCType.valueOf(result.getMetaData().getColumnType(1)));
      assertEquals(value, new BigDecimal(result.getObject(1).toString()));
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "flag | true",
        "text | it's 木 🌳",
        "large_text | large",
        "label | red",
        "substr(large_text, 2) | arge",
        "CAST(i8 AS VARCHAR) | -128",
        "document | {\"a\":1}",
        "date32 | 2026-09-19",
        "date64 | 2026-09-19",
        "time_s | 13:06:10",
        "time_us | 13:06:10",
        "span | PT1.5S",
        "point | {\"x\":1,\"y\":0.5}",
        "counts | {\"a\":1}",
      })
  void text(String column, String value) throws SQLException {
    try (ResultSet result = select(column, 1)) {
      assertEquals(value, result.getObject(1).toString());
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"bytes", "large_bytes", "fixed_bytes", "blob"})
  void bytes(String column) throws SQLException {
    try (ResultSet result = select(column, 1)) {
      assertArrayEquals(new byte[] {0, -1}, result.getBytes(1));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "ts_s, 2026-09-19T13:06:10Z",
    "ts_ms, 2026-09-19T13:06:10.123Z",
    "ts_us, 2026-09-19T13:06:10.123Z",
    "ts_ns, 2026-09-19T13:06:10.123Z",
    "ts_tokyo, 2026-09-19T13:06:10.123Z",
  })
  void timestamps(String column, Instant value) throws SQLException {
    try (ResultSet result = select(column, 1)) {
      assertEquals(value, result.getTimestamp(1).toInstant());
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "vec32 | [0.5, 2.0]",
        "vec16 | [0.5, 2.0]",
        "vec8 | [1, 255]",
        "matrix | [[0.5,2.0]]",
        "tags | [a, null]",
        "large_tags | [a, null]",
      })
  void arrays(String column, String value) throws SQLException {
    try (ResultSet result = select(column, 1)) {
      Array array = result.getArray(1);
      assertEquals(value, Arrays.toString((Object[]) array.getArray()));
    }
  }

  @Test
  void nulls() throws SQLException {
    try (ResultSet result = select("* EXCEPT (id)", 2)) {
      for (int i = 1; i <= result.getMetaData().getColumnCount(); i++) {
        // Driver 18.3 has no getObject(int) for a timestamp with a zone, whatever its value.
        boolean isZoned = result.getMetaData().getColumnType(i) == Types.TIMESTAMP_WITH_TIMEZONE;
        assertNull(isZoned ? result.getTimestamp(i) : result.getObject(i), result.getMetaData().getColumnName(i));
      }
    }
  }

  /** What a tool's data grid does. */
  @Test
  void theWholeTableReadsAsText() throws SQLException {
    assertEquals(2, query("SELECT * FROM types").size());
    assertEquals(List.of("null|1"), query("SELECT NULL, rank() OVER (ORDER BY id) FROM types WHERE id = 1"));
  }
}
