package lancegate;

import java.util.Objects;
import java.util.UUID;

/** The two servers that test_java_clients.py started on one warehouse. */
final class Servers {
  /** {@code host:port} of the one without TLS or authentication. */
  static final String OPEN = variable("OPEN_ADDRESS");

  /** {@code host:port} of the one with both. The user {@code ada} may read {@code items} only. */
  static final String SECURE = variable("SECURE_ADDRESS");

  static final String CA_FILE = variable("CA_FILE");
  static final String PASSWORD = variable("PASSWORD");
  static final String TOKEN = variable("TOKEN");

  /** A trillion rows, which no test can wait for. */
  static final String ENDLESS = "numbers a, numbers b, numbers c, numbers d";

  private Servers() {}

  static String newName() {
    return "new_" + UUID.randomUUID().toString().replace("-", "");
  }

  private static String variable(String name) {
    return Objects.requireNonNull(System.getenv("JAVA_TEST_" + name), "run this through pytest");
  }
}
