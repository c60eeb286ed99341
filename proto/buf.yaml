version: v2
lint:
  use:
    - STANDARD
    - COMMENT_SERVICE
    - COMMENT_RPC
    - COMMENT_MESSAGE
    - COMMENT_ENUM
  except:
    # The services are named for what they hold: rocpmc.v1.Counters.
    - SERVICE_SUFFIX
