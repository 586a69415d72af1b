repo:
  namespace: dunlin
