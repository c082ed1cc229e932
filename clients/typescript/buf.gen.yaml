version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    strategy: all
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - outputJsonMethods=false
      - useExactTypes=false
      - importSuffix=.js
      - forceLong=bigint
      - useDate=false
      - oneof=unions-value
      - stringEnums=true
      - enumsAsLiterals=true
      - removeEnumPrefix=true
      - annotateFilesWithVersion=false
