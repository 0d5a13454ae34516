<?xml version="1.0" encoding="UTF-8"?>


<net version="1.20" junctionCornerDetail="5" limitTurnSpeed="5.50" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="http://sumo.dlr.de/xsd/net_file.xsd">

    <location netOffset="100.00,490.00" convBoundary="0.00,0.00,1450.00,490.00" origBoundary="-100.00,-490.00,1350.00,0.00" projParameter="!"/>

    <edge id=":cross_0" function="internal">
        <lane id=":cross_0_0" index="0" speed="13.89" length="11.21" shape="1223.42,342.45 1212.51,339.88"/>
    </edge>
    <edge id=":cross_1" function="internal">
        <lane id=":cross_1_0" index="0" speed="7.42" length="2.46" shape="1223.42,342.45 1221.21,341.36"/>
    </edge>
    <edge id=":cross_7" function="internal">
        <lane id=":cross_7_0" index="0" speed="7.42" length="9.30" shape="1221.21,341.36 1219.89,339.34 1219.44,336.40 1219.86,332.52"/>
    </edge>
    <edge id=":cross_2" function="internal">
        <lane id=":cross_2_0" index="0" speed="6.44" length="9.04" shape="1213.25,336.77 1215.73,336.99 1217.66,336.35 1219.04,334.86 1219.86,332.52"/>
    </edge>
    <edge id=":cross_3" function="internal">
        <lane id=":cross_3_0" index="0" speed="13.89" length="11.21" shape="1213.25,336.77 1224.16,339.33"/>
    </edge>
    <edge id=":cross_4" function="internal">
        <lane id=":cross_4_0" index="0" speed="6.43" length="9.03" shape="1216.53,346.64 1216.84,344.17 1216.27,342.22 1214.83,340.79 1212.51,339.88"/>
    </edge>
    <edge id=":cross_5" function="internal">
        <lane id=":cross_5_0" index="0" speed="15.29" length="14.51" shape="1216.53,346.64 1219.86,332.52"/>
    </edge>
    <edge id=":cross_6" function="internal">
        <lane id=":cross_6_0" index="0" speed="7.43" length="11.76" shape="1216.53,346.64 1217.88,342.97 1219.60,340.54 1221.69,339.32 1224.16,339.33"/>
    </edge>
    <edge id=":fork_0" function="internal">
        <lane id=":fork_0_0" index="0" speed="22.25" length="30.62" shape="1040.17,485.20 1048.44,484.71 1057.25,483.59 1065.11,482.33 1070.53,481.45"/>
    </edge>
    <edge id=":fork_1" function="internal">
        <lane id=":fork_1_0" index="0" speed="27.80" length="30.63" shape="1040.17,485.20 1070.80,485.20"/>
        <lane id=":fork_1_1" index="1" speed="27.80" length="30.63" shape="1040.17,488.40 1070.80,488.40"/>
    </edge>
    <edge id=":join_0" function="internal">
        <lane id=":join_0_0" index="0" speed="25.00" length="3.53" shape="348.50,480.37 349.44,480.64 350.00,481.20 350.55,481.75 351.50,482.00"/>
    </edge>
    <edge id=":join_1" function="internal">
        <lane id=":join_1_0" index="0" speed="27.80" length="3.00" shape="348.50,485.20 351.50,485.20"/>
        <lane id=":join_1_1" index="1" speed="27.80" length="3.00" shape="348.50,488.40 351.50,488.40"/>
    </edge>
    <edge id=":narrows_0" function="internal">
        <lane id=":narrows_0_0" index="0" speed="27.80" length="8.00" shape="546.00,485.20 554.00,485.20"/>
        <lane id=":narrows_0_1" index="1" speed="27.80" length="8.00" shape="546.00,488.40 554.00,488.40"/>
    </edge>
    <edge id=":ring_east_0" function="internal">
        <lane id=":ring_east_0_0" index="0" speed="6.55" length="7.87" shape="1275.98,171.60 1273.89,171.89 1272.28,172.74 1271.14,174.17 1270.47,176.17"/>
    </edge>
    <edge id=":ring_east_1" function="internal">
        <lane id=":ring_east_1_0" index="0" speed="6.55" length="7.87" shape="1270.47,163.83 1271.14,165.83 1272.28,167.26 1273.89,168.11 1275.98,168.40"/>
    </edge>
    <edge id=":ring_east_2" function="internal">
        <lane id=":ring_east_2_0" index="0" speed="8.30" length="12.43" shape="1270.47,163.83 1270.99,167.14 1271.16,170.00 1270.99,172.86 1270.47,176.17"/>
    </edge>
    <edge id=":ring_north_0" function="internal">
        <lane id=":ring_north_0_0" index="0" speed="8.30" length="11.75" shape="1254.23,190.84 1251.03,191.26 1248.41,191.23 1245.79,190.85 1242.59,190.24"/>
    </edge>
    <edge id=":ring_north_1" function="internal">
        <lane id=":ring_north_1_0" index="0" speed="6.54" length="9.20" shape="1246.97,196.99 1247.13,194.43 1246.45,192.44 1244.94,191.05 1242.59,190.24"/>
    </edge>
    <edge id=":ring_south_0" function="internal">
        <lane id=":ring_south_0_0" index="0" speed="6.55" length="7.87" shape="1251.60,144.02 1251.89,146.11 1252.74,147.72 1254.17,148.86 1256.17,149.53"/>
    </edge>
    <edge id=":ring_south_1" function="internal">
        <lane id=":ring_south_1_0" index="0" speed="6.55" length="7.87" shape="1243.83,149.53 1245.83,148.86 1247.26,147.72 1248.11,146.11 1248.40,144.02"/>
    </edge>
    <edge id=":ring_south_2" function="internal">
        <lane id=":ring_south_2_0" index="0" speed="8.30" length="12.43" shape="1243.83,149.53 1247.14,149.01 1250.00,148.84 1252.86,149.01 1256.17,149.53"/>
    </edge>
    <edge id=":ring_west_0" function="internal">
        <lane id=":ring_west_0_0" index="0" speed="6.55" length="7.87" shape="1229.53,176.17 1228.86,174.17 1227.72,172.74 1226.11,171.89 1224.02,171.60"/>
    </edge>
    <edge id=":ring_west_1" function="internal">
        <lane id=":ring_west_1_0" index="0" speed="8.30" length="12.43" shape="1229.53,176.17 1229.01,172.86 1228.84,170.00 1229.01,167.14 1229.53,163.83"/>
    </edge>
    <edge id=":ring_west_2" function="internal">
        <lane id=":ring_west_2_0" index="0" speed="6.55" length="7.87" shape="1224.02,168.40 1226.11,168.11 1227.72,167.26 1228.86,165.83 1229.53,163.83"/>
    </edge>

    <edge id="exit" from="fork" to="cross" priority="-1" shape="1050.00,486.00 1120.00,476.00 1175.00,445.00 1205.00,395.00 1220.00,340.00">
        <lane id="exit_0" index="0" speed="16.70" length="218.99" shape="1070.53,481.45 1119.48,474.46 1173.85,443.81 1203.51,394.37 1216.53,346.64"/>
    </edge>
    <edge id="from_east" from="cross_east" to="cross" priority="2">
        <lane id="from_east_0" index="0" speed="13.89" length="170.75" shape="1389.63,381.56 1223.42,342.45"/>
    </edge>
    <edge id="from_farm" from="farm" to="ring_west" priority="-1">
        <lane id="from_farm_0" index="0" speed="13.89" length="144.02" shape="1080.00,168.40 1224.02,168.40"/>
    </edge>
    <edge id="from_harbour" from="harbour" to="ring_east" priority="-1">
        <lane id="from_harbour_0" index="0" speed="13.89" length="174.02" shape="1450.00,171.60 1275.98,171.60"/>
    </edge>
    <edge id="from_school" from="school" to="ring_south" priority="-1">
        <lane id="from_school_0" index="0" speed="13.89" length="144.02" shape="1251.60,0.00 1251.60,144.02"/>
    </edge>
    <edge id="from_west" from="cross_west" to="cross" priority="2">
        <lane id="from_west_0" index="0" speed="13.89" length="167.33" shape="1050.37,298.44 1213.25,336.77"/>
    </edge>
    <edge id="motorway_1" from="west" to="join" priority="3">
        <lane id="motorway_1_0" index="0" speed="27.80" length="348.50" shape="0.00,485.20 348.50,485.20"/>
        <lane id="motorway_1_1" index="1" speed="27.80" length="348.50" shape="0.00,488.40 348.50,488.40"/>
    </edge>
    <edge id="motorway_2" from="join" to="narrows" priority="3">
        <lane id="motorway_2_0" index="0" speed="27.80" length="194.50" acceleration="1" shape="351.50,482.00 546.00,482.00"/>
        <lane id="motorway_2_1" index="1" speed="27.80" length="194.50" shape="351.50,485.20 546.00,485.20"/>
        <lane id="motorway_2_2" index="2" speed="27.80" length="194.50" shape="351.50,488.40 546.00,488.40"/>
    </edge>
    <edge id="motorway_3" from="narrows" to="fork" priority="3">
        <lane id="motorway_3_0" index="0" speed="27.80" length="486.17" shape="554.00,485.20 1040.17,485.20"/>
        <lane id="motorway_3_1" index="1" speed="27.80" length="486.17" shape="554.00,488.40 1040.17,488.40"/>
    </edge>
    <edge id="motorway_4" from="fork" to="east" priority="3">
        <lane id="motorway_4_0" index="0" speed="27.80" length="229.20" shape="1070.80,485.20 1300.00,485.20"/>
        <lane id="motorway_4_1" index="1" speed="27.80" length="229.20" shape="1070.80,488.40 1300.00,488.40"/>
    </edge>
    <edge id="ramp" from="ramp_start" to="join" priority="-1" shape="100.00,430.00 220.00,468.00 300.00,481.00 350.00,482.00">
        <lane id="ramp_0" index="0" speed="22.20" length="254.94" shape="100.48,428.47 220.37,466.44 300.15,479.40 348.50,480.37"/>
    </edge>
    <edge id="ring_1" from="ring_north" to="ring_west" priority="-1" shape="1250.00,190.00 1242.00,188.50 1236.00,184.00 1231.50,178.00 1230.00,170.00">
        <lane id="ring_1_0" index="0" speed="8.30" length="20.01" shape="1242.59,190.24 1241.34,190.00 1234.86,185.14 1230.00,178.66 1229.53,176.17"/>
    </edge>
    <edge id="ring_2" from="ring_west" to="ring_south" priority="-1" shape="1230.00,170.00 1231.50,162.00 1236.00,156.00 1242.00,151.50 1250.00,150.00">
        <lane id="ring_2_0" index="0" speed="8.30" length="21.28" shape="1229.53,163.83 1230.00,161.34 1234.86,154.86 1241.34,150.00 1243.83,149.53"/>
    </edge>
    <edge id="ring_3" from="ring_south" to="ring_east" priority="-1" shape="1250.00,150.00 1258.00,151.50 1264.00,156.00 1268.50,162.00 1270.00,170.00">
        <lane id="ring_3_0" index="0" speed="8.30" length="21.28" shape="1256.17,149.53 1258.66,150.00 1265.14,154.86 1270.00,161.34 1270.47,163.83"/>
    </edge>
    <edge id="ring_4" from="ring_east" to="ring_north" priority="-1" shape="1270.00,170.00 1268.50,178.00 1264.00,184.00 1258.00,188.50 1250.00,190.00">
        <lane id="ring_4_0" index="0" speed="8.30" length="23.25" shape="1270.47,176.17 1270.00,178.66 1265.14,185.14 1258.66,190.00 1254.23,190.84"/>
    </edge>
    <edge id="street" from="cross" to="ring_north" priority="-1">
        <lane id="street_0" index="0" speed="13.89" length="138.21" shape="1219.86,332.52 1246.97,196.99"/>
    </edge>
    <edge id="to_east" from="cross" to="cross_east" priority="2">
        <lane id="to_east_0" index="0" speed="13.89" length="170.75" shape="1224.16,339.33 1390.37,378.44"/>
    </edge>
    <edge id="to_farm" from="ring_west" to="farm" priority="-1">
        <lane id="to_farm_0" index="0" speed="13.89" length="144.02" shape="1224.02,171.60 1080.00,171.60"/>
    </edge>
    <edge id="to_harbour" from="ring_east" to="harbour" priority="-1">
        <lane id="to_harbour_0" index="0" speed="13.89" length="174.02" shape="1275.98,168.40 1450.00,168.40"/>
    </edge>
    <edge id="to_school" from="ring_south" to="school" priority="-1">
        <lane id="to_school_0" index="0" speed="13.89" length="144.02" shape="1248.40,144.02 1248.40,0.00"/>
    </edge>
    <edge id="to_west" from="cross" to="cross_west" priority="2">
        <lane id="to_west_0" index="0" speed="13.89" length="167.33" shape="1212.51,339.88 1049.63,301.56"/>
    </edge>

    <junction id="cross" type="priority" x="1220.00" y="340.00" incLanes="from_east_0 from_west_0 exit_0" intLanes=":cross_0_0 :cross_7_0 :cross_2_0 :cross_3_0 :cross_4_0 :cross_5_0 :cross_6_0" shape="1223.06,344.01 1224.52,337.78 1222.45,336.82 1221.80,336.08 1221.42,335.17 1221.30,334.09 1221.43,332.83 1218.30,332.20 1217.43,334.28 1216.73,334.92 1215.87,335.28 1214.83,335.38 1213.61,335.21 1212.15,341.44 1214.19,342.38 1214.80,343.09 1215.14,343.97 1215.20,345.01 1214.99,346.21 1218.08,347.06 1219.11,344.95 1219.86,344.31 1220.77,343.94 1221.83,343.84">
        <request index="0" response="0000000" foes="1110000" cont="0"/>
        <request index="1" response="0001100" foes="1101100" cont="1"/>
        <request index="2" response="0000000" foes="0100010" cont="0"/>
        <request index="3" response="0000000" foes="1100010" cont="0"/>
        <request index="4" response="0000001" foes="0000001" cont="0"/>
        <request index="5" response="0001111" foes="0001111" cont="0"/>
        <request index="6" response="0001011" foes="0001011" cont="0"/>
    </junction>
    <junction id="cross_east" type="dead_end" x="1390.00" y="380.00" incLanes="to_east_0" intLanes="" shape="1390.00,380.00 1390.73,376.89 1390.00,380.00"/>
    <junction id="cross_west" type="dead_end" x="1050.00" y="300.00" incLanes="to_west_0" intLanes="" shape="1050.00,300.00 1049.27,303.11 1050.00,300.00"/>
    <junction id="east" type="dead_end" x="1300.00" y="490.00" incLanes="motorway_4_0 motorway_4_1" intLanes="" shape="1300.00,483.60 1300.00,490.00"/>
    <junction id="farm" type="dead_end" x="1080.00" y="170.00" incLanes="to_farm_0" intLanes="" shape="1080.00,170.00 1080.00,173.20 1080.00,170.00"/>
    <junction id="fork" type="priority" x="1050.00" y="490.00" incLanes="motorway_3_0 motorway_3_1" intLanes=":fork_0_0 :fork_1_0 :fork_1_1" shape="1070.80,490.00 1070.80,483.60 1070.76,483.03 1070.31,479.87 1063.91,480.89 1059.19,481.79 1055.30,482.54 1051.39,483.11 1046.63,483.47 1040.17,483.60 1040.17,490.00">
        <request index="0" response="000" foes="000" cont="0"/>
        <request index="1" response="000" foes="000" cont="0"/>
        <request index="2" response="000" foes="000" cont="0"/>
    </junction>
    <junction id="harbour" type="dead_end" x="1450.00" y="170.00" incLanes="to_harbour_0" intLanes="" shape="1450.00,170.00 1450.00,166.80 1450.00,170.00"/>
    <junction id="join" type="priority" x="350.00" y="490.00" incLanes="ramp_0 motorway_1_0 motorway_1_1" intLanes=":join_0_0 :join_1_0 :join_1_1" shape="351.50,490.00 351.50,480.40 350.34,479.98 349.65,479.21 349.19,478.90 348.50,478.77 348.50,490.00">
        <request index="0" response="000" foes="000" cont="0"/>
        <request index="1" response="000" foes="000" cont="0"/>
        <request index="2" response="000" foes="000" cont="0"/>
    </junction>
    <junction id="narrows" type="priority" x="550.00" y="490.00" incLanes="motorway_2_0 motorway_2_1 motorway_2_2" intLanes=":narrows_0_0 :narrows_0_1" shape="554.00,490.00 554.00,483.60 550.97,482.77 549.03,481.23 547.79,480.64 546.00,480.40 546.00,490.00">
        <request index="0" response="00" foes="00" cont="0"/>
        <request index="1" response="00" foes="00" cont="0"/>
    </junction>
    <junction id="ramp_start" type="dead_end" x="100.00" y="430.00" incLanes="" intLanes="" shape="100.00,430.00 100.97,426.95"/>
    <junction id="ring_east" type="priority" x="1270.00" y="170.00" incLanes="from_harbour_0 ring_3_0" intLanes=":ring_east_0_0 :ring_east_1_0 :ring_east_2_0" shape="1275.98,173.20 1275.98,166.80 1274.06,166.44 1273.33,165.98 1272.75,165.35 1272.32,164.53 1272.04,163.54 1268.90,164.13 1269.35,166.60 1269.62,168.45 1269.71,170.00 1269.62,171.55 1269.35,173.40 1268.90,175.87 1272.04,176.46 1272.75,174.65 1273.33,174.02 1274.06,173.56 1274.94,173.29">
        <request index="0" response="100" foes="100" cont="0"/>
        <request index="1" response="000" foes="000" cont="0"/>
        <request index="2" response="000" foes="001" cont="0"/>
    </junction>
    <junction id="ring_north" type="priority" x="1250.00" y="190.00" incLanes="ring_4_0 street_0" intLanes=":ring_north_0_0 :ring_north_1_0" shape="1254.52,192.41 1253.93,189.26 1251.60,189.64 1249.86,189.79 1248.41,189.73 1246.96,189.50 1245.21,189.13 1242.89,188.67 1242.30,191.81 1244.39,192.68 1245.04,193.40 1245.42,194.30 1245.54,195.40 1245.40,196.68 1248.54,197.30 1249.55,195.02 1250.43,194.12 1251.55,193.39 1252.91,192.81">
        <request index="0" response="00" foes="10" cont="0"/>
        <request index="1" response="01" foes="01" cont="0"/>
    </junction>
    <junction id="ring_south" type="priority" x="1250.00" y="150.00" incLanes="from_school_0 ring_2_0" intLanes=":ring_south_0_0 :ring_south_1_0 :ring_south_2_0" shape="1255.87,151.10 1256.46,147.96 1254.65,147.25 1254.02,146.67 1253.56,145.94 1253.29,145.06 1253.20,144.02 1246.80,144.02 1246.44,145.94 1245.98,146.67 1245.35,147.25 1244.53,147.68 1243.54,147.96 1244.13,151.10 1246.60,150.65 1248.45,150.38 1250.00,150.29 1251.55,150.38 1253.40,150.65">
        <request index="0" response="100" foes="100" cont="0"/>
        <request index="1" response="000" foes="000" cont="0"/>
        <request index="2" response="000" foes="001" cont="0"/>
    </junction>
    <junction id="ring_west" type="priority" x="1230.00" y="170.00" incLanes="ring_1_0 from_farm_0" intLanes=":ring_west_0_0 :ring_west_1_0 :ring_west_2_0" shape="1227.96,176.46 1231.10,175.87 1230.65,173.40 1230.38,171.55 1230.29,170.00 1230.38,168.45 1230.65,166.60 1231.10,164.13 1227.96,163.54 1227.25,165.35 1226.67,165.98 1225.94,166.44 1225.06,166.71 1224.02,166.80 1224.02,173.20 1225.94,173.56 1226.67,174.02 1227.25,174.65 1227.68,175.47">
        <request index="0" response="000" foes="000" cont="0"/>
        <request index="1" response="000" foes="100" cont="0"/>
        <request index="2" response="010" foes="010" cont="0"/>
    </junction>
    <junction id="school" type="dead_end" x="1250.00" y="0.00" incLanes="to_school_0" intLanes="" shape="1250.00,0.00 1246.80,0.00 1250.00,0.00"/>
    <junction id="west" type="dead_end" x="0.00" y="490.00" incLanes="" intLanes="" shape="0.00,490.00 0.00,483.60"/>

    <junction id=":cross_7_0" type="internal" x="1221.21" y="341.36" incLanes=":cross_1_0 from_west_0" intLanes=":cross_2_0 :cross_3_0 :cross_5_0 :cross_6_0"/>

    <connection from="exit" to="to_west" fromLane="0" toLane="0" via=":cross_4_0" dir="r" state="m"/>
    <connection from="exit" to="street" fromLane="0" toLane="0" via=":cross_5_0" dir="s" state="m"/>
    <connection from="exit" to="to_east" fromLane="0" toLane="0" via=":cross_6_0" dir="l" state="m"/>
    <connection from="from_east" to="to_west" fromLane="0" toLane="0" via=":cross_0_0" dir="s" state="M"/>
    <connection from="from_east" to="street" fromLane="0" toLane="0" via=":cross_1_0" dir="l" state="m"/>
    <connection from="from_farm" to="ring_2" fromLane="0" toLane="0" via=":ring_west_2_0" dir="r" state="m" visibility="9.00"/>
    <connection from="from_harbour" to="ring_4" fromLane="0" toLane="0" via=":ring_east_0_0" dir="r" state="m" visibility="9.00"/>
    <connection from="from_school" to="ring_3" fromLane="0" toLane="0" via=":ring_south_0_0" dir="r" state="m" visibility="9.00"/>
    <connection from="from_west" to="street" fromLane="0" toLane="0" via=":cross_2_0" dir="r" state="M"/>
    <connection from="from_west" to="to_east" fromLane="0" toLane="0" via=":cross_3_0" dir="s" state="M"/>
    <connection from="motorway_1" to="motorway_2" fromLane="0" toLane="1" via=":join_1_0" dir="s" state="M"/>
    <connection from="motorway_1" to="motorway_2" fromLane="1" toLane="2" via=":join_1_1" dir="s" state="M"/>
    <connection from="motorway_2" to="motorway_3" fromLane="1" toLane="0" via=":narrows_0_0" dir="s" state="M"/>
    <connection from="motorway_2" to="motorway_3" fromLane="2" toLane="1" via=":narrows_0_1" dir="s" state="M"/>
    <connection from="motorway_3" to="exit" fromLane="0" toLane="0" via=":fork_0_0" dir="R" state="M"/>
    <connection from="motorway_3" to="motorway_4" fromLane="0" toLane="0" via=":fork_1_0" dir="s" state="M"/>
    <connection from="motorway_3" to="motorway_4" fromLane="1" toLane="1" via=":fork_1_1" dir="s" state="M"/>
    <connection from="ramp" to="motorway_2" fromLane="0" toLane="0" via=":join_0_0" dir="s" state="M"/>
    <connection from="ring_1" to="to_farm" fromLane="0" toLane="0" via=":ring_west_0_0" dir="r" state="M"/>
    <connection from="ring_1" to="ring_2" fromLane="0" toLane="0" via=":ring_west_1_0" dir="s" state="M"/>
    <connection from="ring_2" to="to_school" fromLane="0" toLane="0" via=":ring_south_1_0" dir="r" state="M"/>
    <connection from="ring_2" to="ring_3" fromLane="0" toLane="0" via=":ring_south_2_0" dir="s" state="M"/>
    <connection from="ring_3" to="to_harbour" fromLane="0" toLane="0" via=":ring_east_1_0" dir="r" state="M"/>
    <connection from="ring_3" to="ring_4" fromLane="0" toLane="0" via=":ring_east_2_0" dir="s" state="M"/>
    <connection from="ring_4" to="ring_1" fromLane="0" toLane="0" via=":ring_north_0_0" dir="s" state="M"/>
    <connection from="street" to="ring_1" fromLane="0" toLane="0" via=":ring_north_1_0" dir="r" state="m" visibility="9.00"/>

    <connection from=":cross_0" to="to_west" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":cross_1" to="street" fromLane="0" toLane="0" via=":cross_7_0" dir="l" state="m"/>
    <connection from=":cross_7" to="street" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":cross_2" to="street" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":cross_3" to="to_east" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":cross_4" to="to_west" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":cross_5" to="street" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":cross_6" to="to_east" fromLane="0" toLane="0" dir="l" state="M"/>
    <connection from=":fork_0" to="exit" fromLane="0" toLane="0" dir="R" state="M"/>
    <connection from=":fork_1" to="motorway_4" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":fork_1" to="motorway_4" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":join_0" to="motorway_2" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":join_1" to="motorway_2" fromLane="0" toLane="1" dir="s" state="M"/>
    <connection from=":join_1" to="motorway_2" fromLane="1" toLane="2" dir="s" state="M"/>
    <connection from=":narrows_0" to="motorway_3" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":narrows_0" to="motorway_3" fromLane="1" toLane="1" dir="s" state="M"/>
    <connection from=":ring_east_0" to="ring_4" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":ring_east_1" to="to_harbour" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":ring_east_2" to="ring_4" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":ring_north_0" to="ring_1" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":ring_north_1" to="ring_1" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":ring_south_0" to="ring_3" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":ring_south_1" to="to_school" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":ring_south_2" to="ring_3" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":ring_west_0" to="to_farm" fromLane="0" toLane="0" dir="r" state="M"/>
    <connection from=":ring_west_1" to="ring_2" fromLane="0" toLane="0" dir="s" state="M"/>
    <connection from=":ring_west_2" to="ring_2" fromLane="0" toLane="0" dir="r" state="M"/>

    <roundabout nodes="ring_east ring_north ring_south ring_west" edges="ring_1 ring_2 ring_3 ring_4"/>

</net>
