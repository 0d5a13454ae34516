<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with room for images in its shared memory, which by default has 512 kB.
     ROS adds its own transports to this one, since discovery is confined to the host. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shm</transport_id>
      <type>SHM</type>
      <segment_size>6000000</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="twinpilot" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>shm</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
