# Made-up types for company.json. Each price is for an hour.
version: 1
nodeTypes:
  - {name: m.large, price: 0.096, allocatable: {cpu: 1900m, memory: 7600Mi}}
  - {name: m.xlarge, price: 0.192, allocatable: {cpu: 3900m, memory: 15200Mi}}
  - {name: m.2xlarge, price: 0.384, allocatable: {cpu: 7900m, memory: 30400Mi}}
  - {name: m.4xlarge, price: 0.77, allocatable: {cpu: 15900m, memory: 60800Mi}}
  - {name: c.2xlarge, price: 0.34, allocatable: {cpu: 7900m, memory: 15200Mi}}
  - {name: c.4xlarge, price: 0.68, allocatable: {cpu: 15900m, memory: 30400Mi}}
  - {name: r.xlarge, price: 0.252, allocatable: {cpu: 3900m, memory: 30400Mi}}
  - {name: r.2xlarge, price: 0.504, allocatable: {cpu: 7900m, memory: 60800Mi}}
