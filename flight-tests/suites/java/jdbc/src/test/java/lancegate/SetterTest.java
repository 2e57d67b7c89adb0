package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.math.BigDecimal;
import java.sql.Date;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Time;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.Instant;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Each setter, against the values that pylance wrote into the first row of {@code types}. */
class SetterTest extends JdbcCase {
  private static final Timestamp MOMENT = Timestamp.from(Instant.parse("2026-09-19T13:06:10.123Z"));

  interface Setter {
    void set(PreparedStatement statement) throws SQLException;
  }

  record Case(String column, Setter setter) {
    @Override
    public String toString() {
      return column;
    }
  }

  static Stream<Case> cases() {
    return Stream.of(
        new Case("flag", s -> s.setBoolean(1, true)),
        new Case("i8", s -> s.setByte(1, Byte.MIN_VALUE)),
        new Case("i16", s -> s.setShort(1, Short.MIN_VALUE)),
        new Case("i32", s -> s.setInt(1, Integer.MIN_VALUE)),
        new Case("i64", s -> s.setLong(1, Long.MIN_VALUE)),
        new Case("u8", s -> s.setInt(1, 255)),
        new Case("u16", s -> s.setInt(1, 65_535)),
        new Case("u32", s -> s.setLong(1, 4_294_967_295L)),
        new Case("f16", s -> s.setFloat(1, 1.5f)),
        new Case("f32", s -> s.setFloat(1, 0.1f)),
        new Case("f64", s -> s.setDouble(1, 0.1)),
        new Case("d128", s -> s.setBigDecimal(1, new BigDecimal("12345678901234567890.01"))),
        new Case("text", s -> s.setString(1, "it's 木 🌳")),
        new Case("large_text", s -> s.setObject(1, "large")),
        new Case("label", s -> s.setNString(1, "red")),
        new Case("bytes", s -> s.setBytes(1, new byte[] {0, -1})),
        new Case("large_bytes", s -> s.setBytes(1, new byte[] {0, -1})),
        new Case("fixed_bytes", s -> s.setBytes(1, new byte[] {0, -1})),
        new Case("date32", s -> s.setDate(1, Date.valueOf("2026-09-19"))),
        new Case("date64", s -> s.setDate(1, Date.valueOf("2026-09-19"))),
        new Case("time_s", s -> s.setTime(1, Time.valueOf("13:06:10"))),
        new Case("time_us", s -> s.setTime(1, Time.valueOf("13:06:10"))),
        new Case("ts_s", s -> s.setTimestamp(1, Timestamp.valueOf("2026-09-19 13:06:10"))),
        new Case("ts_ms", s -> s.setTimestamp(1, MOMENT)),
        new Case("ts_us", s -> s.setTimestamp(1, MOMENT)),
        new Case("ts_ns", s -> s.setObject(1, MOMENT)),
        new Case("ts_tokyo", s -> s.setTimestamp(1, MOMENT)));
  }

  @ParameterizedTest
  @MethodSource("cases")
  void findsTheStoredValue(Case test) throws SQLException {
    try (PreparedStatement find = connection.prepareStatement("SELECT id FROM types WHERE " + test + " = ?")) {
      test.setter.set(find);
      assertEquals(List.of("1"), rows(find.executeQuery()));
      find.setNull(1, Types.NULL);
      assertEquals(List.of(), rows(find.executeQuery()));
    }
  }

  @ParameterizedTest
  @MethodSource("cases")
  void insertsTheSameValueAndNull(Case test) throws SQLException {
    String table = Servers.newName();
    update("CREATE TABLE " + table + " AS SELECT " + test + " AS x FROM types WHERE id = 1");
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO " + table + " VALUES (?)")) {
      test.setter.set(insert);
      insert.addBatch();
      insert.setObject(1, null);
      insert.addBatch();
      insert.executeBatch();
    }
    assertEquals(List.of("3|2|1"), query("SELECT count(*), count(x), count(DISTINCT x) FROM " + table));
  }

  @Test
  void nullIntoARequiredColumnIsTheServersError() throws SQLException {
    String table = createTable("id BIGINT NOT NULL");
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO " + table + " VALUES (?)")) {
      insert.setNull(1, Types.BIGINT);
      assertFails("ERR_INVALID_ARGUMENT", insert::executeUpdate);
    }
  }

  /** The driver narrows a number to the parameter's type without a word. */
  @Test
  void aNumberPastTheColumnsRangeDoesNotWrap() throws SQLException {
    assertEquals(List.of(), query("SELECT id FROM types WHERE i8 = ?", 128));
    assertEquals(List.of(), query("SELECT id FROM types WHERE i32 = ?", 1L << 31));
  }

  @Test
  void aTimestampFinerThanTheColumnIsNotRounded() throws SQLException {
    assertEquals(List.of(), query("SELECT id FROM types WHERE ts_s >= ?", MOMENT));
    assertEquals(List.of("1"), query("SELECT id FROM types WHERE ts_s < ?", MOMENT));
  }

  @Test
  void aVectorIsBoundAsText() throws SQLException {
    String table = createTable("vec FLOAT[2]");
    try (PreparedStatement insert = connection.prepareStatement("INSERT INTO " + table + " VALUES (?)")) {
      insert.setString(1, "[0.5, 2]");
      assertEquals(1, insert.executeUpdate());
    }
    assertEquals(List.of("0.5|2.0"), query("SELECT vec[1], vec[2] FROM " + table));
  }

  @Test
  void placeholdersGetTypesWhereverTheyStand() throws SQLException {
    assertEquals(List.of("2", "3"), query("SELECT id FROM items WHERE id BETWEEN ? AND ? ORDER BY id", 2, 3));
    assertEquals(List.of("1", "4"), query("SELECT id FROM items WHERE id IN (?, ?) ORDER BY id", 1, 4));
    assertEquals(List.of("2"), query("SELECT id FROM items WHERE name LIKE ?", "as%"));
    assertEquals(List.of("2"), query("SELECT id FROM items ORDER BY id LIMIT ? OFFSET ?", 1, 1));
    assertEquals(List.of("4"), query("SELECT id FROM items WHERE ? < id + 1", 4));
    assertEquals(List.of("42"), query("SELECT CAST(? AS INT) + 1", 41));
    assertEquals(List.of("hello"), query("SELECT ?", "hello"));
  }
}
