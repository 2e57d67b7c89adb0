openapi: 3.1.0
info:
  title: lancegate's HTTP port
  version: "1"
  description: |
    The part of the Lance REST namespace that lancegate serves. Any other route answers with the code 0.
    `x-grant` is the grant that a call needs on its table. The examples fit the table `notes (id, body, vec)`, which
    has the text index `words`, the tag `v1` and the branch `dev`.

    The `lancedb` clients call the same table routes with a `/` at the end, and then get their own forms: a query's
    reply is an Arrow stream, a schema has Lance's type names, the list of tags is a bare map, and `updated_rows` is
    `rows_updated`. Their forms of a query's `vector`, `columns` and `full_text_query` are accepted on both.
servers: [{url: "http://127.0.0.1:10024"}]
security: [{apiKey: []}, {bearer: []}]

paths:
  /v1/namespace/{id}/list:
    parameters: &listing
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/delimiter"
      - $ref: "#/components/parameters/catalog"
      - $ref: "#/components/parameters/limit"
      - $ref: "#/components/parameters/pageToken"
    get:
      summary: List the namespaces in a namespace
      responses:
        "200":
          description: Their own names
          content: {application/json: {schema: {required: [namespaces], properties: {namespaces: &names {type: array, items: {type: string}}, page_token: &text {type: [string, "null"]}}}}}
        default: &error {$ref: "#/components/responses/error"}
  /v1/namespace/{id}/table/list:
    parameters: *listing
    get:
      summary: List the tables in a namespace
      responses: &tables
        "200":
          description: Those on which the caller has a grant
          content: {application/json: {schema: {required: [tables], properties: {tables: *names, page_token: *text}}}}
        default: *error
  /v1/table:
    parameters:
      - $ref: "#/components/parameters/delimiter"
      - $ref: "#/components/parameters/catalog"
      - $ref: "#/components/parameters/limit"
      - $ref: "#/components/parameters/pageToken"
    get:
      summary: List all tables by their ids. With a `/` at the end, those of the root.
      responses: *tables
  /v1/namespace/{id}/create:
    parameters: &object
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/delimiter"
      - $ref: "#/components/parameters/catalog"
    post:
      summary: Create a database
      x-grant: alter
      requestBody: {content: {application/json: {schema: {properties: {mode: {enum: [Create, ExistOk]}}}, example: {mode: ExistOk}}}}
      responses: &done
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        default: *error
  /v1/namespace/{id}/describe:
    parameters: *object
    post: {summary: Describe a database, responses: *done}
  /v1/namespace/{id}/exists:
    parameters: *object
    post:
      summary: Succeed if the database exists
      responses: &exists {"200": {description: It exists}, default: *error}
  /v1/namespace/{id}/drop:
    parameters: *object
    post:
      summary: Drop an empty database
      x-grant: alter
      requestBody: {content: {application/json: {schema: {properties: {mode: {enum: [Fail, Skip]}}}, example: {mode: Fail}}}}
      responses: *done

  /v1/table/{id}/create:
    parameters: *object
    post:
      summary: Create a table from rows
      x-grant: alter
      parameters: [{name: mode, in: query, schema: {enum: [create, exist_ok, overwrite]}, example: overwrite}]
      requestBody: &rows {required: true, content: {application/vnd.apache.arrow.stream: {}}}
      responses: &version
        "200":
          description: The version that the call made
          content: {application/json: {schema: {required: [version], properties: {version: &count {type: integer}}}}}
        default: *error
  /v1/table/{id}/describe:
    parameters: *object
    post:
      summary: Describe a table. Any grant will do, but the location needs `read`.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}, example: {version: 1}}}}
      responses:
        "200":
          description: It never holds storage keys
          content: {application/json: {schema: {required: [version, schema], properties: {version: *count, schema: {required: [fields]}, location: *text, table_uri: *text}}}}
        default: *error
  /v1/table/{id}/exists:
    parameters: *object
    post: {summary: Succeed if the table exists, responses: *exists}
  /v1/table/{id}/drop:
    parameters: *object
    post: {summary: Drop a table, x-grant: alter, responses: *done}
  /v1/table/{id}/rename:
    parameters: *object
    post:
      summary: Rename a table on local disk that has no branches, within its database
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [new_table_name], properties: {new_table_name: {type: string}}}, example: {new_table_name: memos}}}}
      responses: *done

  /v1/table/{id}/query:
    parameters: *object
    post:
      summary: Scan or search a table
      x-grant: read
      requestBody: &query
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Query"}
            example: &search {vector: {single_vector: [1, 0]}, k: 2, filter: id > 1, columns: {column_names: [id, body]}}
      responses:
        "200":
          description: The rows. They are JSON if the request accepts `application/json`.
          content:
            application/vnd.apache.arrow.file: {}
            application/json: {schema: {type: array, items: {type: object}}}
        default: *error
  /v1/table/{id}/count_rows:
    parameters: *object
    post:
      summary: Count rows
      x-grant: read
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot", properties: {predicate: *text}}, example: {predicate: id > 1}}}}
      responses:
        "200": {description: Their number, content: {application/json: {schema: *count}}}
        default: *error
  /v1/table/{id}/explain_plan:
    parameters: *object
    post:
      summary: Show a query's plan
      x-grant: read
      requestBody: {content: {application/json: {schema: {required: [query], properties: {query: {$ref: "#/components/schemas/Query"}}}, example: {query: *search}}}}
      responses: &plan
        "200": {description: The plan, content: {application/json: {schema: {type: string}}}}
        default: *error
  /v1/table/{id}/analyze_plan:
    parameters: *object
    post: {summary: Run a query and show its plan with counters, x-grant: read, requestBody: *query, responses: *plan}
  /v1/table/{id}/stats:
    parameters: *object
    post:
      summary: Sizes of a table
      x-grant: read
      responses:
        "200":
          description: Its rows, bytes and fragments
          content: {application/json: {schema: {required: [total_bytes, num_rows, num_indices, fragment_stats]}}}
        default: *error

  /v1/table/{id}/insert:
    parameters: *object
    post:
      summary: Add rows. `overwrite` replaces the table, and also needs `alter`.
      x-grant: write
      parameters:
        - {name: mode, in: query, schema: {enum: [append, overwrite]}}
        - &branch {name: branch, in: query, schema: {type: string}}
      requestBody: *rows
      responses: *version
  /v1/table/{id}/merge_insert:
    parameters: *object
    post:
      summary: Update, insert and delete by key. It also needs `read`.
      x-grant: write
      parameters:
        - {name: "on", in: query, required: true, schema: *names, example: [id]}
        - {name: when_matched_update_all, in: query, schema: &flag {type: boolean}, example: true}
        - {name: when_matched_update_all_filt, in: query, schema: {type: string}, description: A condition on `target` and `source`}
        - {name: when_not_matched_insert_all, in: query, schema: *flag, example: true}
        - {name: when_not_matched_by_source_delete, in: query, schema: *flag}
        - {name: when_not_matched_by_source_delete_filt, in: query, schema: {type: string}}
        - *branch
      requestBody: *rows
      responses:
        "200":
          description: What changed
          content: {application/json: {schema: {required: [version, num_inserted_rows, num_updated_rows, num_deleted_rows]}}}
        default: *error
  /v1/table/{id}/update:
    parameters: *object
    post:
      summary: Set columns to expressions. It also needs `read`.
      x-grant: write
      requestBody: {content: {application/json: {schema: {required: [updates], properties: {updates: {type: array, items: *names}, predicate: *text, branch: *text}}, example: {updates: [[id, id + 10]], predicate: id = 1}}}}
      responses:
        "200": {description: What changed, content: {application/json: {schema: {required: [version, updated_rows]}}}}
        default: *error
  /v1/table/{id}/delete:
    parameters: *object
    post:
      summary: Delete rows. It also needs `read`.
      x-grant: write
      requestBody: {content: {application/json: {schema: {required: [predicate], properties: {predicate: {type: string}, branch: *text}}, example: {predicate: id = 1}}}}
      responses:
        "200": {description: What changed, content: {application/json: {schema: {required: [version, num_deleted_rows]}}}}
        default: *error

  /v1/table/{id}/add_columns:
    parameters: *object
    post:
      summary: Add columns that expressions fill, or, from an Arrow schema, empty ones
      x-grant: alter
      requestBody:
        content:
          application/json: {schema: {required: [new_columns], properties: {new_columns: {type: array, items: {required: [name, expression]}}}}, example: {new_columns: [{name: twice, expression: id * 2}]}}
          application/vnd.apache.arrow.stream: {}
      responses: *version
  /v1/table/{id}/alter_columns:
    parameters: *object
    post:
      summary: Rename or retype columns, or say whether they take NULL
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [alterations], properties: {alterations: {type: array, items: {required: [path], properties: {rename: *text, nullable: *flag, data_type: {required: [type]}}}}}}, example: {alterations: [{path: id, rename: key}]}}}}
      responses: *version
  /v1/table/{id}/drop_columns:
    parameters: *object
    post:
      summary: Drop columns
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [columns], properties: {columns: *names}}, example: {columns: [vec]}}}}
      responses: *version
  /v1/table/{id}/update_field_metadata:
    parameters: *object
    post:
      summary: Set keys of a column's metadata. A null removes its key.
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [updates], properties: {updates: {type: array, items: {required: [path, metadata], properties: {replace: *flag}}}}}, example: {updates: [{path: id, metadata: {unit: piece}}]}}}}
      responses: *version

  /v1/table/{id}/create_index:
    parameters: *object
    post: &createIndex
      summary: Build an index. The reply comes when it is usable.
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [column, index_type], properties: {column: {type: string}, index_type: {type: string}, name: *text, replace: *flag, distance_type: *text}}, example: {column: id, index_type: BTREE}}}}
      responses: *done
  /v1/table/{id}/create_scalar_index:
    parameters: *object
    post: *createIndex
  /v1/table/{id}/index/list:
    parameters: *object
    post:
      summary: List indexes
      x-grant: read
      responses:
        "200":
          description: The indexes
          content: {application/json: {schema: {required: [indexes], properties: {indexes: {type: array, items: {required: [index_name, index_uuid, index_type, columns, status]}}}}}}
        default: *error
  /v1/table/{id}/index/{index}/stats:
    parameters: &index
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/delimiter"
      - $ref: "#/components/parameters/catalog"
      - {name: index, in: path, required: true, schema: {type: string}, example: words}
    post:
      summary: How many rows an index covers
      x-grant: read
      responses:
        "200":
          description: Its kind and its rows
          content: {application/json: {schema: {required: [index_type, num_indexed_rows, num_unindexed_rows]}}}
        default: *error
  /v1/table/{id}/index/{index}/prewarm:
    parameters: *index
    post: {summary: Succeed if the index exists. Caches fill as they are used., x-grant: read, responses: *done}
  /v1/table/{id}/index/{index}/drop:
    parameters: *index
    post: {summary: Drop an index, x-grant: alter, responses: *done}

  /v1/table/{id}/version/list:
    parameters: *object
    post:
      summary: List versions
      x-grant: read
      parameters: [*branch]
      responses:
        "200":
          description: The oldest first
          content: {application/json: {schema: {required: [versions], properties: {versions: {type: array, items: {required: [version, timestamp_millis]}}}}}}
        default: *error
  /v1/table/{id}/restore:
    parameters: *object
    post:
      summary: Make an old version the latest again
      x-grant: alter
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot", required: [version]}, example: {version: 1}}}}
      responses: *done
  /v1/table/{id}/tags/list:
    parameters: *object
    post:
      summary: List tags
      x-grant: read
      responses:
        "200":
          description: The tags by name
          content: {application/json: {schema: {required: [tags], properties: {tags: {additionalProperties: {required: [version, manifestSize]}}}}}}
        default: *error
  /v1/table/{id}/tags/version:
    parameters: *object
    post:
      summary: The version that a tag names
      x-grant: read
      requestBody: &tag {content: {application/json: {schema: {required: [tag], properties: {tag: {type: string}}}, example: {tag: v1}}}}
      responses:
        "200": {description: The version, content: {application/json: {schema: {required: [version], properties: {branch: *text}}}}}
        default: *error
  /v1/table/{id}/tags/create:
    parameters: *object
    post:
      summary: Tag a version
      x-grant: alter
      requestBody: {content: {application/json: {schema: &tagged {$ref: "#/components/schemas/Snapshot", required: [tag, version]}, example: {tag: v2, version: 2}}}}
      responses: *done
  /v1/table/{id}/tags/update:
    parameters: *object
    post:
      summary: Move a tag
      x-grant: alter
      requestBody: {content: {application/json: {schema: *tagged, example: {tag: v1, version: 2}}}}
      responses: *done
  /v1/table/{id}/tags/delete:
    parameters: *object
    post: {summary: Delete a tag, x-grant: alter, requestBody: *tag, responses: *done}
  /v1/table/{id}/branches/list:
    parameters: *object
    post:
      summary: List branches
      x-grant: read
      responses:
        "200":
          description: The branches by name
          content: {application/json: {schema: {required: [branches], properties: {branches: {additionalProperties: {required: [parentVersion, createAt, manifestSize]}}}}}}
        default: *error
  /v1/table/{id}/branches/create:
    parameters: *object
    post:
      summary: Create a branch
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [name], properties: {from_branch: *text, from_version: *count}}, example: {name: trial, from_version: 1}}}}
      responses: *done
  /v1/table/{id}/branches/delete:
    parameters: *object
    post:
      summary: Delete a branch
      x-grant: alter
      requestBody: {content: {application/json: {schema: {required: [name]}, example: {name: dev}}}}
      responses: *done

components:
  securitySchemes:
    apiKey: {type: apiKey, in: header, name: x-api-key, description: The same JWT as for Flight SQL}
    bearer: {type: http, scheme: bearer, bearerFormat: JWT}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}, description: "The levels of a name, joined by the delimiter: `sales$eu$vat`. The delimiter alone is the root."}
    delimiter: {name: delimiter, in: query, schema: {type: string, default: $}}
    catalog: {name: x-lancedb-database, in: header, schema: {type: string}, description: The catalog. The default is the first.}
    limit: {name: limit, in: query, schema: *count}
    pageToken: {name: page_token, in: query, schema: {type: string}}
  responses:
    error:
      description: After 409, 429 or a 5xx, nothing was committed. After 422, a write may have been.
      content:
        application/json:
          schema:
            required: [error, code]
            properties:
              error: {type: string, pattern: "^ERR_[A-Z_]+: "}
              code: {type: integer, description: The code of the Lance namespace specification}
  schemas:
    Snapshot:
      properties: {version: {type: [integer, "null"]}, branch: *text}
    Query:
      $ref: "#/components/schemas/Snapshot"
      required: [k]
      properties:
        k: {type: integer, description: The most rows to return}
        offset: *count
        filter: {type: string, description: A condition in Lance's dialect}
        prefilter: {type: boolean, default: true}
        columns: {properties: {column_names: *names, column_aliases: {additionalProperties: {type: string}}}}
        with_row_id: *flag
        vector:
          description: Empty for a scan or a text search
          properties:
            single_vector: &vector {type: array, items: {type: number}}
            multi_vector: {type: array, items: *vector}
        vector_column: {type: string}
        distance_type: {enum: [l2, cosine, dot, hamming]}
        lower_bound: {type: number}
        upper_bound: {type: number}
        nprobes: *count
        ef: *count
        refine_factor: *count
        bypass_vector_index: *flag
        fast_search: *flag
        full_text_query:
          properties:
            string_query: {required: [query], properties: {query: {type: string}, columns: *names}}
            structured_query: {required: [query], properties: {query: {description: "One of `match`, `phrase`, `boost`, `multi_match` and `boolean`"}}}
