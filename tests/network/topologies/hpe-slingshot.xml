<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" allowed_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" allowed_nodeset="0x00000001" gp_index="1">
    <info name="Backend" value="Linux"/>
    <info name="hwlocVersion" value="2.9.0"/>
    <info name="ProcessName" value="lstopo-no-graphics"/>
    <object type="Package" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="3">
      <object type="NUMANode" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="5">
        <page_type size="4096" count="0"/>
      </object>
      <object type="Core" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="2">
        <object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001" gp_index="4"/>
      </object>
    </object>
    <object type="Bridge" gp_index="8" bridge_type="0-1" depth="0" bridge_pci="0000:[00-00]">
      <object type="PCIDev" gp_index="6" pci_busid="0000:00:01.0" pci_type="0200 [8086:1521] [0000:0000] ff" pci_link_speed="0.000000">
        <object type="OSDev" gp_index="9" name="eth0" osdev_type="2"/>
      </object>
      <object type="PCIDev" gp_index="7" pci_busid="0000:00:02.0" pci_type="0200 [1590:0371] [0000:0000] ff" pci_link_speed="0.000000">
        <object type="OSDev" gp_index="10" name="hsn0" osdev_type="2"/>
      </object>
    </object>
  </object>
  <support name="discovery.pu"/>
  <support name="discovery.disallowed_pu"/>
  <support name="custom.exported_support"/>
</topology>
