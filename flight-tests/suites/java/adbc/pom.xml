<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>lancegate</groupId>
    <artifactId>client-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>adbc</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.apache.arrow.adbc</groupId>
      <artifactId>adbc-driver-flight-sql</artifactId>
      <version>${adbc.version}</version>
    </dependency>
  </dependencies>
</project>
