package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The example of docs/clients.md. */
class DocumentedJdbcTest {
  private final String address = Servers.OPEN;
  private final List<String> names = new ArrayList<>();

  @Test
  void search() throws SQLException {
    String url = "jdbc:arrow-flight-sql://" + address + "?useEncryption=false";
    String sql = "SELECT name FROM vector_search(table => 'items', query_vector => ?, top_k => ?) ORDER BY _distance";
    try (Connection connection = DriverManager.getConnection(url);
        PreparedStatement search = connection.prepareStatement(sql)) {
      search.setString(1, "[1, 0]");
      search.setInt(2, 2);
      try (ResultSet rows = search.executeQuery()) {
        while (rows.next()) {
          names.add(rows.getString("name"));
        }
      }
    }
    assertEquals(List.of("oak", "ash"), names);
  }
}
