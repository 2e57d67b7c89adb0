package lancegate;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import org.apache.arrow.adbc.core.AdbcException;
import org.apache.arrow.adbc.core.AdbcStatement;
import org.apache.arrow.adbc.core.BulkIngestMode;
import org.apache.arrow.vector.IntVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.util.Text;
import org.junit.jupiter.api.Test;

/** This driver ingests with a CREATE TABLE of its own making, then a prepared INSERT. */
class AdbcIngestTest extends AdbcCase {
  private void ingest(String table, BulkIngestMode mode, int rows) throws Exception {
    try (IntVector ids = new IntVector("id", ALLOCATOR);
        VarCharVector names = new VarCharVector("name", ALLOCATOR);
        AdbcStatement statement = connection.bulkIngest(table, mode)) {
      for (int i = 0; i < rows; i++) {
        ids.setSafe(i, i);
        if (i % 10 != 0) {
          names.setSafe(i, new Text("n" + i));
        }
      }
      VectorSchemaRoot batch = VectorSchemaRoot.of(ids, names);
      batch.setRowCount(rows);
      statement.bind(batch);
      statement.executeUpdate();
    }
  }

  @Test
  void eachIngestIsOneCommit() throws Exception {
    String table = Servers.newName();
    ingest(table, BulkIngestMode.CREATE, 10_000);
    ingest(table, BulkIngestMode.APPEND, 10);
    assertEquals(List.of("10010|9009|9999"), query("SELECT count(*), count(name), max(id) FROM " + table));
    assertEquals(List.of("3"), query("SELECT max(version) FROM lance_versions('" + table + "')"));
    assertEquals(10, update("DELETE FROM " + table + " WHERE id >= 9990"));
  }

  @Test
  void aRefusedIngestChangesNothing() throws Exception {
    assertThrows(AdbcException.class, () -> ingest("items", BulkIngestMode.CREATE, 1));
    assertEquals(List.of("4"), query("SELECT count(*) FROM items"));
    String table = Servers.newName();
    assertThrows(AdbcException.class, () -> ingest(table, BulkIngestMode.APPEND, 1));
    assertEquals(List.of(), query("SHOW TABLES LIKE '" + table + "'"));
  }
}
