# A cluster for the Dask operator, and the nightly job. Footage and results are on S3. First:
#   kubectl create secret generic keyreel-tls --from-file=certificates/
#   kubectl create secret generic keyreel-s3 --from-env-file=s3.env    # the AWS_* variables
#   kubectl create configmap keyreel-workflow --from-file=nightly.toml=workflows/s3.toml
# and push the image from cluster/docker as `keyreel`, or change its name here.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata: {name: keyreel}
spec:
  worker:
    replicas: 4
    spec:
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000}
      automountServiceAccountToken: false
      volumes: &tls [{name: tls, secret: {secretName: keyreel-tls}}]
      containers:
        - name: worker
          image: keyreel
          # The operator knows each worker by its name. The decoder gets the rest of the memory.
          command: [sh, -c, '. /opt/keyreel/tls.sh && exec dask worker tls://keyreel-scheduler:8786 --name "$DASK_WORKER_NAME" --nthreads 1 --memory-limit 1000MiB --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0']
          envFrom: [{secretRef: {name: keyreel-s3}}]
          volumeMounts: &mounts [{name: tls, mountPath: /etc/keyreel, readOnly: true}]
          resources: {requests: {cpu: "1", memory: 1500Mi}, limits: {memory: 1500Mi}}
  scheduler:
    spec:
      securityContext: *user
      automountServiceAccountToken: false
      volumes: *tls
      containers:
        - name: scheduler
          image: keyreel
          command: [sh, -c, ". /opt/keyreel/tls.sh && exec dask scheduler --host 0.0.0.0 --port 8786 --protocol tls --no-dashboard --dashboard-address 0.0.0.0:8787"]
          # The operator retires workers through this API. No page, log or proxy is served.
          env: [{name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: '["distributed.http.scheduler.api"]'}]
          ports: [{name: tcp-comm, containerPort: 8786}, {name: http-dashboard, containerPort: 8787}]
          readinessProbe: {tcpSocket: {port: tcp-comm}}
          volumeMounts: *mounts
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: keyreel, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
---
# That API has no login, so only the operator may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: keyreel-scheduler}
spec:
  podSelector: {matchLabels: {dask.org/cluster-name: keyreel, dask.org/component: scheduler}}
  ingress:
    - ports: [{port: 8786}]
    - ports: [{port: 8787}]
      from: [{namespaceSelector: {}, podSelector: {matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: keyreel-nightly}
spec:
  schedule: "30 5 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          automountServiceAccountToken: false
          volumes:
            - {name: tls, secret: {secretName: keyreel-tls}}
            - {name: workflow, configMap: {name: keyreel-workflow}}
          containers:
            - name: nightly
              image: keyreel
              command: [sh, -c, ". /opt/keyreel/tls.sh && exec keyreel run /work/nightly.toml --scheduler tls://keyreel-scheduler:8786"]
              envFrom: [{secretRef: {name: keyreel-s3}}]
              volumeMounts:
                - {name: tls, mountPath: /etc/keyreel, readOnly: true}
                - {name: workflow, mountPath: /work, readOnly: true}
