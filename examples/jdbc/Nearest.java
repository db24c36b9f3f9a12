import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Loads and searches vectors with JDBC. Its argument is a jdbc:postgresql: URL. */
public final class Nearest {
  /** Stands in for an embedding model. The driver sends a float[] as a binary real[]. */
  static float[] embed(int item) {
    float[] vector = new float[64];
    for (int i = 0; i < vector.length; i++) {
      vector[i] = (float) Math.sin(item * (i + 1));
    }
    return vector;
  }

  static void load(Connection connection) throws SQLException {
    try (Statement ddl = connection.createStatement();
        PreparedStatement insert =
            connection.prepareStatement("INSERT INTO items VALUES (?, ?, ?)")) {
      ddl.execute("CREATE EXTENSION IF NOT EXISTS nnembed");
      ddl.execute("CREATE TABLE items (id integer PRIMARY KEY, shelf integer, embedding real[])");
      for (int item = 1; item <= 5000; item++) {
        insert.setInt(1, item);
        insert.setInt(2, item % 4);
        insert.setObject(3, embed(item));
        insert.addBatch();
      }
      insert.executeBatch();
      ddl.execute("CREATE INDEX items_nearest ON items USING nnembed (embedding)");
      ddl.execute("ANALYZE items");
    }
  }

  static void search(Connection connection) throws SQLException {
    try (PreparedStatement nearest =
        connection.prepareStatement(
            "SELECT id, embedding <-> ? AS distance FROM items"
                + " WHERE shelf = ? ORDER BY distance LIMIT 5")) {
      nearest.setObject(1, embed(7));
      nearest.setInt(2, 3);
      try (ResultSet rows = nearest.executeQuery()) {
        while (rows.next()) {
          System.out.println(rows.getInt("id") + " " + rows.getDouble("distance"));
        }
      }
    }
  }

  /** Prints the five items of one shelf that are nearest to item 7. */
  public static void main(String[] args) throws SQLException {
    try (Connection connection = DriverManager.getConnection(args[0])) {
      load(connection);
      search(connection);
    }
  }
}
