steps:
  - name: a provider creates a file
    create: fs:index:File
    as: note
    inputs: {path: hello.txt, content: Hello}
    expect:
      id: ${tmp}/hello.txt
      outputs: {size: 5, sha256: {$regex: "^[0-9a-f]{64}$"}}

  - name: new content needs no new file
    diff: note
    inputs: {content: Goodbye}
    expect: {changed: [content], replace: false}

  - name: a secret stays secret, and so does its hash
    update: note
    inputs: {content: {fn::secret: hunter2}}
    expect:
      outputs: {content: {$secret: true}, sha256: {$secret: true}, size: 7}

  - name: a provisioner reads the file, and cannot show it
    provision: local-exec
    inputs:
      command: cat "$FILE"
      environment: {FILE: "${note.id}"}
    expect: {output: "[secret]"}

  - name: a stop ends a command and its children
    provision: local-exec
    inputs: {command: sleep 600 & sleep 600}
    stop_after: 200ms

  - name: the provider deletes the file
    delete: note

  - name: it is gone
    read: note
    expect: {exists: false}
