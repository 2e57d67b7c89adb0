<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>lancegate</groupId>
    <artifactId>client-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>jdbc</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.apache.arrow</groupId>
      <artifactId>flight-sql-jdbc-driver</artifactId>
      <version>${jdbc.version}</version>
    </dependency>
  </dependencies>
</project>
